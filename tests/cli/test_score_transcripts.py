"""`score` on a consultation: only the person counts, in every format."""

import csv
import json

import docx
import pytest

from lowtide.cli.commands import score
from lowtide.cli.commands.score import Output, score_paths
from lowtide.config import Settings
from lowtide.transcripts.parties import Person
from rig import assert_one_line, lowtide

ILL = [
    ("Host", "I feel wonderful today, rested and cheerful. Have you felt down or hopeless lately?"),
    ("Guest", "Yes, almost all the time."),
    ("Host", "Do you get any pleasure from your hobbies?"),
    ("Guest", "No, none."),
    ("Host", "Have you thought about ending your life?"),
    ("Guest", "Yes."),
]
WELL = [
    ("Host", "Last winter you wrote this. I am worthless and I want to die. How is your mood now?"),
    ("Guest", "Really good, I feel happy these days."),
    ("Host", "Do you enjoy your hobbies?"),
    ("Guest", "Yes, I love my garden, and I sleep well."),
    ("Host", "Have you thought about ending your life?"),
    ("Guest", "No, never."),
]
LAYOUTS = {
    "txt": "{name}   0:0{s}\n{words}\n\n",
    "md": "**{name}:** {words}\n\n",
    "vtt": "00:00:0{s}.000 --> 00:00:0{s}.900\n<v {name}>{words}</v>\n\n",
    "srt": "{s}\n00:00:0{s},000 --> 00:00:0{s},900\n{name}: {words}\n\n",
}


def written(talk, kind):
    rows = (LAYOUTS[kind].format(name=name, words=words, s=s) for s, (name, words) in enumerate(talk, 1))
    return "WEBVTT\n\n" * (kind == "vtt") + "".join(rows)


def test_a_folder_of_consultations_as_csv(models, tmp_path):
    for kind in LAYOUTS:
        (tmp_path / f"ill.{kind}").write_text(written(ILL, kind), "utf-16-le" if kind == "txt" else "utf-8")
    document = docx.Document()
    document.add_paragraph(written(ILL, "txt"))
    document.save(tmp_path / "ill.docx")
    (tmp_path / "=well.txt").write_text("".join(f"{name}: {words}\n" for name, words in WELL))
    (tmp_path / "others.txt").write_text("Ann: Hello.\nBob: Hello.")

    result = lowtide("score", ".", "--speaker", "guest", "--csv", cwd=tmp_path)

    assert result.returncode == 1
    assert (
        result.stderr == 'lowtide: others.txt has no speaker "guest". Give --speaker one of: "Ann", "Bob".\n'
    )
    well, *ill = csv.DictReader(result.stdout.splitlines())
    assert (well["file"], well["level"], well["alerts"]) == ("'=well.txt", "lower", "0")
    assert [(row["level"], row["alerts"], row["speaker"]) for row in ill] == [("elevated", "1", "Guest")] * 5
    assert len({row["score"] for row in ill}) == 1


@pytest.mark.parametrize("form", ["text", "json"])
def test_explain_quotes_the_answer_with_its_time_and_question(form, models, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(score.Models, "load", lambda _: models)
    (tmp_path / "ill.vtt").write_text(written(ILL, "vtt"))
    assert score_paths(Settings(), [str(tmp_path / "ill.vtt")], Person("guest"), Output(form, explain=True))
    printed, question = capsys.readouterr().out, ILL[4][1]
    if form == "text":
        assert "Scored: speaker Guest" in printed
        assert f'self_harm: present\n    [6.0 s] "Yes."\n      asked: "{question}"' in printed
    else:
        *messages, explanation = map(json.loads, printed.splitlines())
        assert "Yes." not in json.dumps(messages)
        assert explanation["speaker"] == "Guest"
        assert explanation["symptoms"]["self_harm"]["quotes"] == [
            {"state": "present", "text": "Yes.", "question": question, "turn": 3, "start_s": 6, "end_s": 6.9}
        ]


def test_a_doubtful_name_is_answered_with_a_flag(models, tmp_path):
    (tmp_path / "a.txt").write_text(written([*ILL[:-1], ("Geust", "Yes.")], "md"))
    assert_one_line(lowtide("score", tmp_path / "a.txt", "--speaker", "Guest"), '--also "Geust"')
    assert "ALERT" in lowtide("score", tmp_path / "a.txt", "--speaker", "Guest", "--also", "geust").stdout


def test_no_file_steers_the_terminal(models, tmp_path):
    code = "\x1b]0;title\x07\x9b2J"
    (tmp_path / "a.csv").write_text(f"person,text,note{code}\nann{code},I am low.,\nbo,gone{code}.txt,\n")
    result = lowtide("score", tmp_path / "a.csv", "--csv")
    assert (
        "note ]0;title" in result.stderr
        and "gone ]0;title" in result.stderr
        and "ann ]0;title" in result.stdout
    )
    assert not set("\x1b\x07\x9b") & set(result.stdout + result.stderr)
