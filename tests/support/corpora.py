"""The corpora's layouts and known faults, with simulated content."""

import io
import pickle
import tarfile
import tomllib
import zipfile

import numpy as np
import openpyxl
from scipy.io import savemat

from datasets_dsg.simulation.cohort import WORDING, simulate_dialogue, simulate_items

from .helpers import write

UNITS = "01 02 04 05 06 07 09 10 12 14 15 17 20 23 25 26 45".split()  # noqa: SIM905
OPENFACE = [
    *(f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"),
    *(f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"),
    *("gaze_angle_x", "gaze_angle_y"),
    *(f"AU{unit}_r" for unit in UNITS),
    *(f"AU{unit}_c" for unit in [*UNITS, "28"]),
]
MFCC = [f"pcm_fftMag_mfcc{order}[{index}]" for order in ("", "_de", "_de_de") for index in range(13)]
ITEM_NAMES = ["NoInterest", "Depressed", "Sleep", "Tired", "Appetite", "Failure", "Concentration", "Psychomotor"]
EDAIC_SPLITS = {"train": [300, 301, 302, 303, 304, 305], "dev": [306, 307], "test": [600, 601]}
DAIC_SPLITS = {"train": [318, 402, 440, 451, 487, 303], "dev": [306, 307], "test": [300, 301]}
CMDC_SUBJECTS = ["HC01", "HC13", "HC25", "HC41", "HC49", "MDD01", "MDD07", "MDD13", "MDD20", "MDD21"]
ANSWERS = ["最近睡得不好，半夜总是醒。", "胃口还可以，三餐都正常。", "平时喜欢跑步和看书。", "工作有点累，没什么精神。"]


def lines(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows).encode()


def person(number):
    random = np.random.default_rng(number)
    items = simulate_items(random)
    return list(items.values()), simulate_dialogue(items, tomllib.loads(WORDING.read_text()), random)


def face_frames(names, seconds, separator=", ", blank="nan"):
    """Each feature equals the time. Every tenth frame has lost the face, and holds rubbish."""
    rows = [["frame", "timestamp", "confidence", "success", *names]]
    for frame, time in enumerate(np.arange(0, seconds, 0.5)):
        quality = {3: [0.98, 0], 7: [0.2, 1]}.get(frame % 20)
        rows.append([frame + 1, time, *(quality or [0.98, 1]), *[9999 if quality else time] * len(names)])
    rows[2][-1] = blank
    return lines(rows, separator)


def edaic_members(number):
    turns = [[10 * index + 1, 10 * index + 6, f'" {turn.answer}"', 0.9] for index, turn in enumerate(person(number)[1])]
    if number == 300:
        turns[-1][0] = turns[0][0]
    if number == 301:
        turns[1][:2] = turns[1][1], turns[1][0]
        turns[2][2] = ""
        turns[-1][:2] = 5000, 5005
    times = np.arange(0, 10 * len(turns), 0.5)
    mfcc = [["'unknown'", time, *[time] * 39] for time in times]
    mfcc[3][2:4] = "nan", "inf"
    egemaps = [["'unknown'", time, 1.0, -201 if index % 2 else -20] for index, time in enumerate(times)]
    bag = [["'unknown'", time, *[time] * 100] for time in times]
    features = {
        "OpenSMILE2.3.0_mfcc.csv": lines([["name", "frameTime", *MFCC], *mfcc], ";"),
        "OpenSMILE2.3.0_egemaps.csv": lines([["name", "frameTime", "Loudness", "F1amplitudeLogRelF0"], *egemaps], ";"),
        "BoVW_openFace_2.1.0_Pose_Gaze_AUs.csv": lines(bag),
        "OpenFace2.1.0_Pose_gaze_AUs.csv": face_frames(OPENFACE, times[-1] / (2 if number == 302 else 1)),
        "BoAW_openSMILE_2.3.0_MFCC.csv": lines(bag, ";" if number >= 600 else ","),
        "vgg16.csv": lines([["name", "timeStamp", "neuron_0"], *(["x.wav", time, time] for time in times)]),
    }
    if number != 303:
        savemat(matlab := io.BytesIO(), {"feature": np.ones((30 * 10 * len(turns), 3))})
        features["CNN_VGG.mat"] = matlab.getvalue()
    transcript = lines([["Start_Time", "End_Time", "Text", "Confidence"], *turns])
    # The transcript comes last, so a reader cannot count on having it first.
    members = {f"{number}_P/features/{number}_{name}": content for name, content in features.items()}
    return members | {f"{number}_P/{number}_AUDIO.wav": b"RIFF", f"{number}_P/{number}_Transcript.csv": transcript}


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_edaic(root, place=None):
    """Archives, or unpacked files wherever `place(split, number, member)` says."""
    details = [
        ["Participant", *(f"PHQ8_{index}_{name}" for index, name in enumerate(ITEM_NAMES, 1)), "PCL-C_1_Memories"]
    ]
    for split, numbers in EDAIC_SPLITS.items():
        rows = [["Participant_ID", "Gender", "PHQ_Binary", "PHQ_Score", "PCL-C (PTSD)", "PTSD Severity"]]
        for number in numbers:
            items = person(number)[0]
            binary = int(sum(items) >= 10) ^ (number == 304)
            rows.append(
                [
                    float(number) if split == "dev" else number,
                    "female " if number % 2 else "male",
                    binary,
                    sum(items),
                    0,
                    "",
                ]
            )
            details.append([number, *items, 1])
            if place is None:
                write_tar(root / "data" / f"{number}_P.tar.gz", edaic_members(number))
            for member, content in edaic_members(number).items() if place else ():
                write(root / place(split, number, member), content)
        if split == "test":
            rows[0][:4] = "\ufeffparticipant_ID", "Gender", "PHQ8_Binary", "PHQ8_Score"
        write(root / "labels" / f"{split}_split.csv", lines(rows, end="\r\n"))
    write(root / "labels" / "detailed_lables.csv", lines(details))
    write(root / "labels" / "Detailed_PHQ8_Labels.csv", lines([details[0], [300, *[3] * 9]]))
    return root


def daic_members(number):
    rows = [["start_time", "stop_time", "speaker", "value"], [0, 0.5, "Participant", "<sync>"]]
    for index, turn in enumerate(person(number)[1]):
        at = 10 * index
        if number != 451:
            rows.append([at + 1, at + 2, "Ellie", f"ask_{index} ({turn.question})" if number > 400 else turn.question])
        rows += [
            [at + 3, at + 5, "Participant", f"{turn.answer} <laughter>"],
            [at + 5, at + 6, "Participant", '"so xxx yeah'],
        ]
        rows += [[at + 7, at + 8, "Participant", "scrubbed_entry"], [at + 8, at + 9, "Participant", ""], []]
    seconds = at + 50
    covarep = [
        ["-Inf" if frame % 7 == 0 else 2, *[1] * 73] if frame % 100 < 80 else [0] * 74 for frame in range(100 * seconds)
    ]
    video_seconds = 20 if number == 402 else seconds
    units = [f"AU{unit}_r" for unit in UNITS[:14]] + [f"AU{unit}_c" for unit in UNITS[:6]]
    members = {
        "TRANSCRIPT.csv": lines(rows, "\t"),
        "COVAREP.csv": lines(covarep),
        "CLNF_AUs.txt": face_frames(units, video_seconds),
        "CLNF_pose.txt": face_frames(["Tx", "Ty", "Tz", "Rx", "Ry", "Rz"], video_seconds, blank="-1.#IND"),
        "CLNF_gaze.txt": face_frames([f"{a}_{eye}" for eye in ("0", "1", "h0", "h1") for a in "xyz"], video_seconds),
        "CLNF_hog.txt": bytes(range(256)),
    }
    members = {f"{number}_{name}": content for name, content in members.items()}
    return members | ({"._487_TRANSCRIPT.csv": b"\0\5\x16\7"} if number == 487 else {})


def write_daic_woz(root, unpacked=False):
    root.mkdir(parents=True)
    for split, numbers in DAIC_SPLITS.items():
        rows = [["Participant_ID", "PHQ8_Binary", "PHQ8_Score", "Gender", *(f"PHQ8_{name}" for name in ITEM_NAMES)]]
        for number in numbers:
            items = person(number)[0]
            binary = int(sum(items) >= 10) ^ (number == 303)
            rows.append([number, binary, sum(items), number % 2, *items[:-1], "" if number == 306 else items[-1]])
            if unpacked:
                for name, content in daic_members(number).items():
                    write(root / f"{number}_P" / name, content)
                continue
            with zipfile.ZipFile(path := root / f"{number}_P.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in daic_members(number).items():
                    archive.writestr(name, content)
            if number == 440:
                path.write_bytes(path.read_bytes()[:-500])
        if split == "test":
            header = ["Participant_ID", "PHQ_Binary", "PHQ_Score", "Gender"]
            write(root / "full_test_split.csv", lines([header, *(row[:4] for row in rows[1:])]))
            rows = [["participant_ID", "Gender"], *([row[0], row[3]] for row in rows[1:])]
        write(root / f"{split}_split_Depression_AVEC2017.csv", lines(rows))
    return root


def write_cmdc(root, place=lambda subject: subject):
    book = openpyxl.Workbook()
    book.active.append(["ID", "MDD", "VideoAvailabe", "gender", "PHQtotal", *(f"PHQ-{item}" for item in range(1, 10))])
    for index, subject in enumerate(CMDC_SUBJECTS):
        items = [*person(index)[0], 0]
        listed = "MDD20" if subject == "MDD21" else subject
        book.active.append([listed, int("MDD" in subject), 1, "女" if index % 2 else "男", sum(items), *items])
        for question in range(1, 13):
            stem = root / place(subject) / f"Q{question}"
            if (subject, question) != ("HC13", 4):
                text = f"第{question}题，{ANSWERS[(index + question * index // 5) % 4]}\n"
                write(stem.with_suffix(".txt"), text, "gb18030" if index % 2 else "utf-8")
            sound = np.full((3, 128), question, np.float32)
            sound[0, 0] = np.nan if subject == "HC25" else question
            if (subject, question) != ("HC41", 2):
                write(stem.with_suffix(".pkl"), pickle.dumps(sound, protocol=2 + index % 4))
            write(
                stem.with_suffix(".wav.csv"), "@relation x\n@attribute name string\n@data\n\n'a'," + "1.5," * 88 + "?\n"
            )
            write(stem.with_name(f"vector_Q{question}.csv"), "1,2,3\n")
            if subject != "HC49":
                np.save(stem.with_suffix(".npy"), np.full((1, 768) if index % 2 else 768, question, np.float32))
                write(stem.with_suffix(".csv"), face_frames([f"AU{unit}_r" for unit in UNITS], 2))
    book.save(root / "SubjectInfo.xlsx")
    return root
