"""Random dialogues, and how each tool writes them."""

import csv
import html
import io
import json
import random

import docx

from datasets_dsg import ReadOptions
from datasets_dsg.read.layouts import LAYOUTS

NAMES = [
    *("Orla Finch", "Research assistant", "Orla's iPad", "2041", "014B", "teo marsh (he/him)", "Marsh, Ruth", "Bo"),
    *("Dr. Ann O'Neil-Ruiz", "SPEAKER_01", "José Ñúñez", "王小明", "iPhone", "+44 7700 900123", "j.doe@uni.example"),
    *("Assoc. Prof. Finch", "🌸 Ann", "Me", "my iPad", "The clinic"),
    *("Мария", "So Young", "Study iPad", "Zoom user", "van der Berg", "Emily", "Clinic room 2", "A.K.", "Will"),
]
SENTENCES = [
    *("I sleep badly.", "Yes.", "No", "Honestly: I wish I were dead.", "The thing is: it never stops.", "Okay"),
    *("I wake at 3:30.", "3:30 most nights.", 'She said "rest".', "3 < 4 & so on.", "It's 50/50, I'd say."),
    *("I told the doctor: leave it.", "Well - it varies.", "我跟妈妈说：我不想活了。", "Two things: sleep and food."),
    *("(I mean it.)", "See https://example.org/a for that.", "My PHQ was high, I think.", "I left the meeting."),
    *("About 12.", "[laughs] Not really.", "What else is there?", "Note that I tried.", "Tired, tired, tired…"),
]


def clock(seconds, mark="."):
    return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", mark)


def short(seconds):
    return f"{seconds // 60}:{seconds % 60:02}"


def lines(form, between="\n", before="", after="", inside=" "):
    def write(turns):
        blocks = [
            form.format(
                n=n,
                who=who,
                text=inside.join(said),
                escaped=html.escape(inside.join(said), quote=False),
                start=clock(at),
                end=clock(at + 4),
                comma_start=clock(at, ","),
                comma_end=clock(at + 4, ","),
                short=short(at),
                spoken=f"{at // 60} minutes {at % 60} seconds",
                long=clock(at)[:8],
                long_end=clock(at + 4)[:8],
            )
            for n, (at, who, said) in enumerate(turns, 1)
        ]
        return (before + between.join(blocks) + after).encode()

    return write


def word(write):
    def document(turns):
        made = docx.Document()
        for paragraph in write(turns).decode().split("\n\n"):
            made.add_paragraph(paragraph)
        made.save(content := io.BytesIO())
        return content.getvalue()

    return document


def word_table(turns):
    made = docx.Document()
    made.add_heading("Interview 7")
    table = made.add_table(0, 3)
    for row in [("Time", "Speaker", "Text"), *((short(at), who, " ".join(said)) for at, who, said in turns)]:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    made.save(content := io.BytesIO())
    return content.getvalue()


def table(header, cells, delimiter=","):
    def write(turns):
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(
            [header, *(cells(at, who, " ".join(said)) for at, who, said in turns)]
        )
        return text.getvalue().encode()

    return write


def objects(wrap, segment):
    return lambda turns: json.dumps(wrap([segment(at, who, " ".join(said)) for at, who, said in turns])).encode()


TEAMS_HEADER = (
    "Intake-20260302_1000-Meeting Recording\nMarch 2, 2026, 10:00AM\n31m 5s\n\nOrla started transcription\n\n"
)
MEET_HEADER = "Intake (2026-03-02 10:00 GMT) - Transcript\n\nAttendees\n\nOrla Finch, Teo\n\nTranscript\n\n"
MEET_FOOTER = (
    "\n\nMeeting ended after 00:31:05 👋\n\nThis editable transcript was computer generated and might contain errors."
)
OTTER_HEADER = "Intake\n\nMon, Mar 02, 2026 10:00AM • 31:05\n\nSUMMARY KEYWORDS\nsleep, work\n\nSPEAKERS\nOrla, Teo\n\n"
VTT = "WEBVTT\n\n"
# Each with whether it has the turns' starts.
WRITERS = {
    "typed.txt": (lines("{who}: {text}"), False),
    "wrapped.txt": (lines("{who}: {text}", "\n\n", inside="\n"), False),
    "below.txt": (lines("{who}:\n{text}", "\n\n"), False),
    "headed.txt": (lines("{who}: {text}", before="ID: 14\nPHQ-9: 17\n\n", after="\n\nNotes: flat affect."), False),
    "numbered.txt": (lines("{n}\t{who}: {text}"), False),
    "tabbed.txt": (lines("{who}\t{text}"), False),
    "f4.txt": (lines("{who}: {text} #{long_end}-0#", "\n\n"), False),
    "otter.txt": (lines("{who}  {short}  \n{text}", "\n\n", after="\n\nTranscribed by https://otter.ai"), True),
    "rev.txt": (lines("{who} ({short}):\n{text}", "\n\n"), True),
    "rev-ai.txt": (lines("{who}    {long}    {text}"), True),
    "temi.txt": (lines("{who}: {long}\n{text}", "\n\n"), True),
    "trint.txt": (lines("{who} [{long}] {text}", "\n\n"), True),
    "stamped.txt": (lines("[{long}] {who}: {text}"), True),
    "descript.md": (lines("[{long}] **{who}:** {text}", "\n\n", "# Intake\n\n"), True),
    "zoom-captions.txt": (lines("[{who}] {long}\n{text}", "\n\n"), True),
    "fathom.txt": (lines("{short} - {who}\n  {text}", "\n\n"), True),
    "fireflies.txt": (lines("{who}\n{short}\n{text}", "\n\n"), True),
    "console.txt": (lines("[{start} --> {end}]  ({who}) {text}"), True),
    "teams.docx": (
        word(lines("\n{who}   {short}\n{text}", "\n\n", TEAMS_HEADER, "\n\nOrla stopped transcription", "\n")),
        True,
    ),
    "teams-2021.docx": (word(lines("{start} --> {end}\n{who}\n{text}", "\n\n")), True),
    "meet.docx": (word(lines("{who}: {text}", "\n\n", MEET_HEADER, MEET_FOOTER)), False),
    "otter.docx": (word(lines("{who}  {short}\n\n{text}", "\n\n", OTTER_HEADER)), True),
    "dictation.docx": (
        word(lines("{long} {who}\n\n{text}", "\n\n", "Audio file\n\nintake.m4a\n\nTranscript\n\n")),
        True,
    ),
    "whatsapp.txt": (lines("11/05/2026, 19:02 - {who}: {text}", inside="\n"), False),
    "telegram.txt": (lines("{who}, [11.05.2026 19:02]\n{text}", "\n\n"), False),
    "teams-copied.txt": (lines("{who}\n{spoken}{short}\n{who} {spoken}\n{text}"), True),
    "name-above-times.txt": (lines("{who}\n[{long}] - {text}", "\n\n", "Transcription for 7\n\n"), True),
    "table.docx": (word_table, True),
    "zoom.vtt": (lines("{n}\n{start} --> {end}\n{who}: {text}", "\n\n", VTT), True),
    "teams.vtt": (lines("3f2a-9c/{n}-0\n{start} --> {end}\n<v {who}>{escaped}</v>", "\n\n", VTT, inside="\n"), True),
    "webex.vtt": (lines('{n} "{who}" (1234567)\n{start} --> {end}\n{text}', "\n\n", VTT), True),
    "whisperx.srt": (lines("{n}\n{comma_start} --> {comma_end}\n[{who}]: {text}", "\n\n"), True),
    "meet.srt": (lines("{n}\n{comma_start} --> {comma_end}\n({who})\n{text}", "\n\n", inside="\n"), True),
    "meet.sbv": (lines("{start},{end}\n{who}: {text}", "\n\n"), True),
    "plain.csv": (table(["start", "end", "speaker", "text"], lambda at, who, text: [at, at + 4, who, text]), True),
    "nvivo.tsv": (
        table(
            ["Timespan", "Content", "Speaker"],
            lambda at, who, text: [f"{short(at)} - {short(at + 4)}", text, who],
            "\t",
        ),
        True,
    ),
    "premiere.csv": (
        table(
            ["Speaker Name", "Start Time", "End Time", "Text"],
            lambda at, who, text: [who, f"{clock(at)[:8]}:00", f"{clock(at + 4)[:8]}:00", text],
        ),
        True,
    ),
    "elan.tsv": (
        table(
            ["Tier", "Begin Time - msec", "Duration - msec", "Text"],
            lambda at, who, text: [who, 1000 * at, 4000, text],
            "\t",
        ),
        True,
    ),
    "whisperx.json": (
        objects(
            lambda segments: {"segments": segments},
            lambda at, who, text: {"start": at, "end": at + 4, "text": text, "speaker": who},
        ),
        True,
    ),
    "assemblyai.json": (
        objects(
            lambda segments: {"text": "all", "utterances": segments},
            lambda at, who, text: {"start": 1000 * at, "end": 1000 * at + 4000, "text": text, "speaker": who},
        ),
        True,
    ),
    "deepgram.json": (
        objects(
            lambda segments: {"results": {"utterances": segments}},
            lambda at, who, text: {"start": at, "end": at + 4, "transcript": text, "speaker": who},
        ),
        True,
    ),
    "teams.json": (
        objects(
            lambda segments: {"entries": segments},
            lambda at, who, text: {"startOffset": clock(at), "text": text, "speakerId": "x", "speakerDisplayName": who},
        ),
        True,
    ),
    "whisper-cpp.json": (
        objects(
            lambda segments: {"transcription": segments},
            lambda at, who, text: {
                "offsets": {"from": 1000 * at, "to": 1000 * at + 4000},
                "text": text,
                "speaker": who,
            },
        ),
        True,
    ),
}


def dialogue(seed):
    generator = random.Random(seed)
    interviewer, participant = generator.sample([NAMES[seed % len(NAMES)], NAMES[(seed + 7) % len(NAMES)]], 2)
    turns = []
    for index in range(2 * generator.randint(2, 12)):
        said = generator.sample(SENTENCES, generator.randint(1, 3)) if index else ["How are you?"]
        turns.append((5 * index + 1, participant if index % 2 else interviewer, said))
    return turns, interviewer, participant


# The options that read each sample of layouts.toml.
SAMPLE_READERS = dict.fromkeys(LAYOUTS["text"], ReadOptions(participant=["Bo", "S01", "SPEAKER_01"])) | {
    "questions": ReadOptions(),
    "timed-lines": ReadOptions(participant_only=True),
}
