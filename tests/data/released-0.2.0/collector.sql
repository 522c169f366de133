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
CREATE TABLE public.lowtide_accounts (
    account text NOT NULL,
    name text,
    password_hash text,
    admin boolean
);
CREATE TABLE public.lowtide_alerts (
    device text NOT NULL,
    event_id text NOT NULL,
    body text,
    received text,
    acknowledged boolean,
    acknowledgement text,
    session text,
    due text
);
CREATE TABLE public.lowtide_audit_log (
    "time" text NOT NULL,
    id text NOT NULL,
    name text,
    action text,
    target text
);
CREATE TABLE public.lowtide_collectors (
    client_id text NOT NULL,
    received text,
    shared boolean
);
CREATE TABLE public.lowtide_commands (
    id text NOT NULL,
    device text,
    session text,
    created text,
    due text,
    reply text
);
CREATE TABLE public.lowtide_devices (
    device text NOT NULL,
    body text,
    received text
);
CREATE TABLE public.lowtide_gaps (
    id text NOT NULL,
    cause text,
    since text,
    until text,
    acknowledgement text,
    due text
);
CREATE TABLE public.lowtide_logins (
    digest text NOT NULL,
    name text,
    expires text,
    account text
);
CREATE TABLE public.lowtide_notifiers (
    name text NOT NULL,
    tried text,
    fault text
);
CREATE TABLE public.lowtide_revision (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.lowtide_sessions (
    device text NOT NULL,
    session text NOT NULL,
    seq integer,
    body text,
    phq8 integer,
    received text,
    started text,
    code text,
    level text,
    subject_key text COLLATE pg_catalog."C"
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
INSERT INTO public.lowtide_about VALUES (2, '2a3fdb82-4984-4a7e-9108-10bda17d2c16');
INSERT INTO public.lowtide_accounts VALUES ('åsa', 'Åsa', '$argon2id$v=19$m=65536,t=3,p=4$hMV8sY7ncj0Y8Pd5fSjeGQ$FSPCSWCmU4yKZFrtJlN+okBpexP7bD1ciNm9+kr3yng', true);
INSERT INTO public.lowtide_alerts VALUES ('kiosk-1', '8ac95f7d-d886-48f7-bbf6-d744f1b306c1', '{"type":"alert","schema":1,"event_id":"8ac95f7d-d886-48f7-bbf6-d744f1b306c1","device":"kiosk-1","session":"ec9c6edf-407f-45a7-b768-e3a88e84b702","subject":"p-open","time":"2027-01-01T07:54:37.699Z","simulated":false,"kind":"self_harm","audio_end_s":25.0}', '2027-01-01T07:54:56.530Z', false, NULL, 'ec9c6edf-407f-45a7-b768-e3a88e84b702', '2027-01-01T07:59:56.694Z');
INSERT INTO public.lowtide_alerts VALUES ('kiosk-2', '91438fb1feeeaa83 2027-01-01T07:54', '{"malformed": true, "time": "2027-01-01T07:54:58.585Z", "subject": "p-garbled"}', '2027-01-01T07:54:58.585Z', false, NULL, NULL, '2027-01-01T07:59:58.711Z');
INSERT INTO public.lowtide_alerts VALUES ('kiosk-1', '8a03824b-c2b5-455c-b96f-ae2294a350bd', '{"type":"alert","schema":1,"event_id":"8a03824b-c2b5-455c-b96f-ae2294a350bd","device":"kiosk-1","session":"02f3d642-6b8c-4f67-932e-249d0b5d7a52","subject":"p-seen","time":"2027-01-01T07:54:37.699Z","simulated":false,"kind":"self_harm","audio_end_s":25.0}', '2027-01-01T07:54:56.673Z', true, '2027-01-01T07:54:58.931Z Åsa', '02f3d642-6b8c-4f67-932e-249d0b5d7a52', '2027-01-01T07:54:58.931Z');
INSERT INTO public.lowtide_alerts VALUES ('kiosk-1', 'e6fbe452-8db2-40c2-a485-7d07bb2ddcfe', '{"type":"alert","schema":1,"event_id":"e6fbe452-8db2-40c2-a485-7d07bb2ddcfe","device":"kiosk-1","session":"b89d63e9-e719-4719-a6d1-32a4ffeaab3d","subject":"p-late","time":"2027-01-01T07:54:37.700Z","simulated":false,"kind":"self_harm","audio_end_s":25.0}', '2027-01-01T07:55:00.908Z', false, NULL, NULL, NULL);
INSERT INTO public.lowtide_audit_log VALUES ('2027-01-01T07:54:53.678Z', '5eaecc81-da68-4847-b112-a4daa3626b11', 'Command line', 'save_account', 'Åsa (administrator)');
INSERT INTO public.lowtide_audit_log VALUES ('2027-01-01T07:54:58.920Z', 'ac719264-0c62-43f5-a590-b2e4e9b6aca5', 'Åsa', 'sign_in', '');
INSERT INTO public.lowtide_audit_log VALUES ('2027-01-01T07:54:58.933Z', 'cb938e3a-841d-43e1-8508-f6d2df329318', 'Åsa', 'acknowledge', 'kiosk-1/02f3d642-6b8c-4f67-932e-249d0b5d7a52');
INSERT INTO public.lowtide_audit_log VALUES ('2027-01-01T07:54:58.951Z', '4e1ae76b-fb5a-4a2a-a631-cb4ee27cabc6', 'Åsa', 'erase', 'kiosk-1/dcd5db3e-d84c-4013-9d9b-4619f0958516');
INSERT INTO public.lowtide_collectors VALUES ('lowtide-collector-a17d2c16-main', '2027-01-01T07:54:56.480Z', false);
INSERT INTO public.lowtide_commands VALUES ('916a0183-1708-4519-93b5-4879e9c7bbff', 'kiosk-1', 'dcd5db3e-d84c-4013-9d9b-4619f0958516', '2027-01-01T07:54:58.949Z', '2027-01-01T07:54:58.949Z', NULL);
INSERT INTO public.lowtide_devices VALUES ('kiosk-1', '{"device":"kiosk-1","state":"offline"}', '2027-01-01T07:54:58.580Z');
INSERT INTO public.lowtide_gaps VALUES ('new_database', 'new_database', '', '2027-01-01T07:54:55.426Z', NULL, NULL);
INSERT INTO public.lowtide_logins VALUES ('492294b49444a9b5c995ead9019390a85af68d238c55cc88147dc6300865fd7d', 'Åsa', '2027-01-01T19:54:58.916Z', 'åsa');
INSERT INTO public.lowtide_notifiers VALUES ('1 (JSON)', '2027-01-01T07:54:58.708Z', NULL);
INSERT INTO public.lowtide_revision VALUES ('2');
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', 'ec9c6edf-407f-45a7-b768-e3a88e84b702', 3, '{"type":"risk","schema":1,"event_id":"85b9b6ef-5a5b-44fc-8bbc-ae72b59cc9ac","device":"kiosk-1","session":"ec9c6edf-407f-45a7-b768-e3a88e84b702","subject":"p-open","time":"2027-01-01T07:54:37.699Z","simulated":false,"seq":3,"final":true,"ended_by":"stop","level":"elevated","score":0.7319,"window_score":0.7,"reasons":[],"speech_s":20.0,"utterances":4,"audio_end_s":25.0,"alerts":1,"consent":{"source":"kiosk","version":null},"model":{"id":"default-1","thresholds":[0.4,0.6],"validated_on":null},"details":{"anxiety":{"level":"unassessed","score":null},"symptoms":{"mood":"not_discussed","interest":"not_discussed","sleep":"not_discussed","energy":"not_discussed","appetite":"not_discussed","self_worth":"not_discussed","concentration":"not_discussed","movement":"not_discussed","self_harm":"not_discussed","worry":"not_discussed"},"ask_next":"mood","voice":null}}', 17, '2027-01-01T07:54:56.481Z', '2027-01-01T07:54:37.699Z', 'EC9C-6EDF', 'elevated', 'p-open');
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', '02f3d642-6b8c-4f67-932e-249d0b5d7a52', 3, '{"type":"risk","schema":1,"event_id":"d6da5bd7-2134-4074-8394-eec4b795cffe","device":"kiosk-1","session":"02f3d642-6b8c-4f67-932e-249d0b5d7a52","subject":"p-seen","time":"2027-01-01T07:54:37.699Z","simulated":false,"seq":3,"final":true,"ended_by":"stop","level":"elevated","score":0.7319,"window_score":0.7,"reasons":[],"speech_s":20.0,"utterances":4,"audio_end_s":25.0,"alerts":1,"consent":{"source":"kiosk","version":null},"model":{"id":"default-1","thresholds":[0.4,0.6],"validated_on":null},"details":null}', 17, '2027-01-01T07:54:56.632Z', '2027-01-01T07:54:37.699Z', '02F3-D642', 'elevated', 'p-seen');
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', 'dcd5db3e-d84c-4013-9d9b-4619f0958516', 2147483647, '{"type":"risk","schema":1,"event_id":"07be8b14-282b-4489-802d-00f432a623dc","device":"kiosk-1","session":"dcd5db3e-d84c-4013-9d9b-4619f0958516","subject":null,"time":"2027-01-01T07:54:58.944Z","simulated":false,"seq":2147483647,"final":true,"ended_by":"withdrawn","level":"unassessed","score":null,"window_score":null,"reasons":["withdrawn"],"speech_s":0.0,"utterances":0,"audio_end_s":null,"alerts":0,"consent":{"source":"kiosk","version":null},"model":{"id":"default-1","thresholds":[0.4,0.6],"validated_on":null},"details":null}', NULL, '2027-01-01T07:54:56.813Z', '2027-01-01T07:54:37.699Z', 'DCD5-DB3E', 'unassessed', NULL);
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', '1810a8a2-b229-4b16-85b6-a69ecf6f7d10', 3, '{"type":"risk","schema":1,"event_id":"7476ace6-da2b-4f43-bdca-8f8e52fdf324","device":"kiosk-1","session":"1810a8a2-b229-4b16-85b6-a69ecf6f7d10","subject":"p-split","time":"2027-01-01T07:54:37.700Z","simulated":false,"seq":3,"final":true,"ended_by":"stop","level":"elevated","score":0.7319,"window_score":0.7,"reasons":[],"speech_s":20.0,"utterances":4,"audio_end_s":25.0,"alerts":0,"consent":{"source":"kiosk","version":null},"model":{"id":"default-1","thresholds":[0.4,0.6],"validated_on":null}}', 17, '2027-01-01T07:54:57.077Z', '2027-01-01T07:54:37.700Z', '1810-A8A2', 'unassessed', 'p-split');
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', 'b89d63e9-e719-4719-a6d1-32a4ffeaab3d', 3, '{"type":"risk","schema":1,"event_id":"10f2294a-3c91-4a07-b31c-176ea7313be6","device":"kiosk-1","session":"b89d63e9-e719-4719-a6d1-32a4ffeaab3d","subject":"p-late","time":"2027-01-01T07:54:37.700Z","simulated":false,"seq":3,"final":true,"ended_by":"stop","level":"elevated","score":0.7319,"window_score":0.7,"reasons":[],"speech_s":20.0,"utterances":4,"audio_end_s":25.0,"alerts":1,"consent":{"source":"kiosk","version":null},"model":{"id":"default-1","thresholds":[0.4,0.6],"validated_on":null}}', 17, '2027-01-01T07:55:00.899Z', NULL, NULL, NULL, NULL);
INSERT INTO public.lowtide_sessions VALUES ('kiosk-1', '12bf94e7-e3e0-4fd7-bfc3-ab029d6255a1', 2147483647, '{"type":"risk","schema":1,"event_id":"c703f2a2-4b17-4393-84e9-56a7d9874491","device":"kiosk-1","session":"12bf94e7-e3e0-4fd7-bfc3-ab029d6255a1","subject":null,"time":"2027-01-01T07:54:37.700Z","simulated":false,"seq":2147483647,"final":true,"ended_by":"withdrawn","level":"unassessed","score":null,"window_score":null,"reasons":["withdrawn"],"speech_s":0.0,"utterances":0,"audio_end_s":null,"alerts":0,"consent":{"source":"kiosk","version":null},"model":{"id":"default-1","thresholds":[0.4,0.6],"validated_on":null}}', NULL, '2027-01-01T07:54:56.947Z', '2027-01-01T07:54:37.700Z', '12BF-94E7', 'elevated', 'p-withdrawn');
INSERT INTO public.lowtide_set_aside VALUES ('91438fb1feeeaa8327fa3501451312f3c222ad480af9c79eee3abbfd7e007ecb', 'lowtide/v1/kiosk-2/alert', NULL, NULL, 'Invalid JSON: EOF while parsing a string at line 1 column 29', '{"subject": "p-garbled", "sch', '2027-01-01T07:54:58.585Z');
INSERT INTO public.lowtide_set_aside VALUES ('9d9e3bfe62cf7563f8e8689200075abb6bbc3f2189d4aaaf342e5fb8210519ae', 'lowtide/v1/kiosk-3/alert', NULL, NULL, 'Invalid JSON: EOF while parsing a string at line 1 column 26', '{"subject": "p-Zo\xc3\xab", "sch', '2027-01-01T07:55:00.852Z');
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', 'ec9c6edf-407f-45a7-b768-e3a88e84b702', 1, 0, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', 'ec9c6edf-407f-45a7-b768-e3a88e84b702', 2, 20, 0.7319);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', 'ec9c6edf-407f-45a7-b768-e3a88e84b702', 3, 20, 0.7319);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '02f3d642-6b8c-4f67-932e-249d0b5d7a52', 1, 0, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '02f3d642-6b8c-4f67-932e-249d0b5d7a52', 2, 20, 0.7319);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '02f3d642-6b8c-4f67-932e-249d0b5d7a52', 3, 20, 0.7319);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '1810a8a2-b229-4b16-85b6-a69ecf6f7d10', 1, 0, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', 'b89d63e9-e719-4719-a6d1-32a4ffeaab3d', 1, 0, NULL);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', 'b89d63e9-e719-4719-a6d1-32a4ffeaab3d', 2, 20, 0.7319);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', 'b89d63e9-e719-4719-a6d1-32a4ffeaab3d', 3, 20, 0.7319);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '1810a8a2-b229-4b16-85b6-a69ecf6f7d10', 2, 20, 0.7319);
INSERT INTO public.lowtide_updates VALUES ('kiosk-1', '1810a8a2-b229-4b16-85b6-a69ecf6f7d10', 3, 20, 0.7319);
ALTER TABLE ONLY public.lowtide_about
    ADD CONSTRAINT lowtide_about_pkey PRIMARY KEY (format);
ALTER TABLE ONLY public.lowtide_accounts
    ADD CONSTRAINT lowtide_accounts_pkey PRIMARY KEY (account);
ALTER TABLE ONLY public.lowtide_alerts
    ADD CONSTRAINT lowtide_alerts_pkey PRIMARY KEY (device, event_id);
ALTER TABLE ONLY public.lowtide_audit_log
    ADD CONSTRAINT lowtide_audit_log_pkey PRIMARY KEY ("time", id);
ALTER TABLE ONLY public.lowtide_collectors
    ADD CONSTRAINT lowtide_collectors_pkey PRIMARY KEY (client_id);
ALTER TABLE ONLY public.lowtide_commands
    ADD CONSTRAINT lowtide_commands_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.lowtide_devices
    ADD CONSTRAINT lowtide_devices_pkey PRIMARY KEY (device);
ALTER TABLE ONLY public.lowtide_gaps
    ADD CONSTRAINT lowtide_gaps_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.lowtide_logins
    ADD CONSTRAINT lowtide_logins_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.lowtide_notifiers
    ADD CONSTRAINT lowtide_notifiers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.lowtide_revision
    ADD CONSTRAINT lowtide_revision_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.lowtide_sessions
    ADD CONSTRAINT lowtide_sessions_pkey PRIMARY KEY (device, session);
ALTER TABLE ONLY public.lowtide_set_aside
    ADD CONSTRAINT lowtide_set_aside_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.lowtide_updates
    ADD CONSTRAINT lowtide_updates_pkey PRIMARY KEY (device, session, seq);
CREATE INDEX lowtide_alerts_by_acknowledgement ON public.lowtide_alerts USING btree (acknowledgement);
CREATE INDEX lowtide_alerts_by_session ON public.lowtide_alerts USING btree (session);
CREATE INDEX lowtide_commands_due ON public.lowtide_commands USING btree (due);
CREATE INDEX lowtide_open_alerts ON public.lowtide_alerts USING btree (acknowledged, received);
CREATE INDEX lowtide_sessions_by_age ON public.lowtide_sessions USING btree (received);
CREATE INDEX lowtide_sessions_by_code ON public.lowtide_sessions USING btree (code);
CREATE INDEX lowtide_sessions_by_device ON public.lowtide_sessions USING btree (device, started);
CREATE INDEX lowtide_sessions_by_id ON public.lowtide_sessions USING btree (session);
CREATE INDEX lowtide_sessions_by_level ON public.lowtide_sessions USING btree (level, started);
CREATE INDEX lowtide_sessions_by_start ON public.lowtide_sessions USING btree (started);
CREATE INDEX lowtide_sessions_by_subject ON public.lowtide_sessions USING btree (subject_key);
