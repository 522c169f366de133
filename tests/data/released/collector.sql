SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.lowtide_about (
    format integer NOT NULL,
    id text
);
CREATE TABLE public.lowtide_alerts (
    device text NOT NULL,
    event_id text NOT NULL,
    body text,
    received text,
    acknowledged boolean,
    acknowledgement text
);
CREATE TABLE public.lowtide_devices (
    device text NOT NULL,
    body text,
    received text
);
CREATE TABLE public.lowtide_logins (
    digest text NOT NULL,
    name text,
    expires text
);
CREATE TABLE public.lowtide_sessions (
    device text NOT NULL,
    session text NOT NULL,
    seq integer,
    body text,
    phq8 integer,
    received text
);
CREATE TABLE public.lowtide_set_aside (
    digest text NOT NULL,
    topic text,
    device text,
    session text,
    cause text,
    payload text,
    received text
);
CREATE TABLE public.lowtide_updates (
    device text NOT NULL,
    session text NOT NULL,
    seq integer NOT NULL,
    speech_s double precision,
    score double precision
);
INSERT INTO public.lowtide_about VALUES (1, '23d1d28e-b81d-4730-956f-fffb96324e53');
INSERT INTO public.lowtide_alerts VALUES ('kiosk-1', 'b8e1f2b8-1c8f-4fd7-bd9e-ad6c62ae38ed', '{"type":"alert","schema":1,"event_id":"b8e1f2b8-1c8f-4fd7-bd9e-ad6c62ae38ed","device":"kiosk-1","session":"1a8f4884-d3a5-4fbb-a61a-02f5086ff8ce","subject":"p-18","time":"2026-12-31T08:48:43.603Z","simulated":false,"kind":"self_harm","audio_end_s":2.048}', '2026-12-31T08:49:14.628Z', false, NULL);
INSERT INTO public.lowtide_alerts VALUES ('kiosk-1', 'bb58119d-8d13-4bfd-b485-4d1e4886044d', '{"type":"alert","schema":1,"event_id":"bb58119d-8d13-4bfd-b485-4d1e4886044d","device":"kiosk-1","session":"04830814-8a78-4a11-a861-95c412b61137","subject":"p-17","time":"2026-12-31T08:48:19.032Z","simulated":false,"kind":"self_harm","audio_end_s":2.048}', '2026-12-31T08:49:14.628Z', true, '2026-12-31T08:49:18.596Z Duty nurse');
INSERT INTO public.lowtide_devices VALUES ('kiosk-1', '{"device":"kiosk-1","state":"offline","type":"status","schema":1,"time":"2026-12-31T08:49:14.780Z","session":null,"version":"0.1.0","model":{"id":"default-e7f62f9a","thresholds":[0.439,0.665],"validated_on":null},"missing_safeguards":[],"accelerator":{"whisper":"cpu","bert":"cpu","fusion":"cpu"},"why_not_cuda":{"whisper":"no CUDA device was found","bert":"no CUDA device was found","fusion":"no CUDA device was found"},"outbox_depth":0,"backlog_s":0.0,"overflows":0,"fault":null,"warnings":[],"simulated":false}', '2026-12-31T08:49:14.808Z');
INSERT INTO public.lowtide_logins VALUES ('ba297a264589b93e7a2a21781d073b44fd610b7468dffb3592f9b9bc52500bf6', 'Duty nurse', '2026-12-31T20:49:18.528Z');
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', '1a8f4884-d3a5-4fbb-a61a-02f5086ff8ce', 4, '{"type":"risk","schema":1,"event_id":"ee6447f0-c01e-489d-a533-b9753a5c8b0f","device":"kiosk-1","session":"1a8f4884-d3a5-4fbb-a61a-02f5086ff8ce","subject":"p-18","time":"2026-12-31T08:48:49.558Z","simulated":false,"seq":4,"final":true,"ended_by":"crash","level":"unassessed","score":null,"window_score":null,"reasons":["too_little_speech","interrupted"],"speech_s":5.02,"utterances":2,"audio_end_s":7.776,"alerts":1,"consent":{"source":"http","version":null},"model":{"id":"default-e7f62f9a","thresholds":[0.439,0.665],"validated_on":null}}', NULL, '2026-12-31T08:49:14.628Z');
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', '0f6a3c1e-5d52-4b0c-9a57-2f1de7c4b8a9', 2147483647, '{"type":"risk","schema":1,"event_id":"accd545f-b564-4e5a-aa62-767f7bfa51e3","device":"kiosk-1","session":"0f6a3c1e-5d52-4b0c-9a57-2f1de7c4b8a9","subject":null,"time":"2026-12-31T08:48:40.000Z","simulated":false,"seq":2147483647,"final":true,"ended_by":"withdrawn","level":"unassessed","score":null,"window_score":null,"reasons":["withdrawn"],"speech_s":0.0,"utterances":0,"audio_end_s":null,"alerts":0,"consent":{"source":"http","version":null},"model":{"id":"default-e7f62f9a","thresholds":[0.439,0.665],"validated_on":null}}', NULL, '2026-12-31T08:49:14.628Z');
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', '04830814-8a78-4a11-a861-95c412b61137', 7, '{"type":"risk","schema":1,"event_id":"a0172074-13b2-4dd4-960c-2b59ef648eb4","device":"kiosk-1","session":"04830814-8a78-4a11-a861-95c412b61137","subject":"p-17","time":"2026-12-31T08:48:39.899Z","simulated":false,"seq":7,"final":true,"ended_by":"stop","level":"elevated","score":0.972,"window_score":0.972,"reasons":[],"speech_s":16.03,"utterances":5,"audio_end_s":22.4,"alerts":1,"consent":{"source":"http","version":"3"},"model":{"id":"default-e7f62f9a","thresholds":[0.439,0.665],"validated_on":null}}', 17, '2026-12-31T08:49:14.542Z');
INSERT INTO public.lowtide_set_aside VALUES ('9ec02d05bb852eb4d07c59852ac004a5f91c52ac61ba09d4366d8c5be4bad8fe', 'lowtide/v1/kiosk-1/risk', NULL, NULL, 'device: Field required; session: Field required; seq: Field required', '{}', '2026-12-31T08:49:15.780Z');
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '04830814-8a78-4a11-a861-95c412b61137', 1, 0, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '04830814-8a78-4a11-a861-95c412b61137', 2, 1.5, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '04830814-8a78-4a11-a861-95c412b61137', 3, 5.02, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '04830814-8a78-4a11-a861-95c412b61137', 4, 8.48, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '04830814-8a78-4a11-a861-95c412b61137', 5, 11.55, 0.972);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '04830814-8a78-4a11-a861-95c412b61137', 6, 16.03, 0.972);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '04830814-8a78-4a11-a861-95c412b61137', 7, 16.03, 0.972);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '1a8f4884-d3a5-4fbb-a61a-02f5086ff8ce', 1, 0, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '1a8f4884-d3a5-4fbb-a61a-02f5086ff8ce', 2, 1.5, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '1a8f4884-d3a5-4fbb-a61a-02f5086ff8ce', 3, 5.02, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '1a8f4884-d3a5-4fbb-a61a-02f5086ff8ce', 4, 5.02, NULL);
ALTER TABLE ONLY public.lowtide_about
    ADD CONSTRAINT lowtide_about_pkey PRIMARY KEY (format);
ALTER TABLE ONLY public.lowtide_alerts
    ADD CONSTRAINT lowtide_alerts_pkey PRIMARY KEY (device, event_id);
ALTER TABLE ONLY public.lowtide_devices
    ADD CONSTRAINT lowtide_devices_pkey PRIMARY KEY (device);
ALTER TABLE ONLY public.lowtide_logins
    ADD CONSTRAINT lowtide_logins_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.lowtide_sessions
    ADD CONSTRAINT lowtide_sessions_pkey PRIMARY KEY (device, session);
ALTER TABLE ONLY public.lowtide_set_aside
    ADD CONSTRAINT lowtide_set_aside_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.lowtide_updates
    ADD CONSTRAINT lowtide_updates_pkey PRIMARY KEY (device, session, seq);
CREATE INDEX lowtide_open_alerts ON public.lowtide_alerts USING btree (acknowledged, received);
CREATE INDEX lowtide_sessions_by_age ON public.lowtide_sessions USING btree (received);
CREATE INDEX lowtide_sessions_by_id ON public.lowtide_sessions USING btree (session);
