import datetime
import errno
import logging
from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, dcmread, uid

from kda import Grader, Knee, ModelError, Result, marks, overlay
from kda.dicom_out import write_objects
from kda.reading import read
from tests.dicom_files import dicom_bytes, dicom_dataset
from tests.sdk.node.making import edited_model, film, knee
from tests.sdk.node.peers import assert_conforms

LEFT = Knee(3, (0.0, 0.1, 0.2, 0.6, 0.1), "left", (80, 20, 160, 100))
IMPLANT = Knee(None, None, "right", (0, 20, 80, 100), "The knee has a prosthesis.")
GRADED = Result("", "graded", None, (IMPLANT, LEFT))
REFUSED = Result("", "refused", "No frontal knee joint was found.")


@pytest.fixture(scope="module")
def grader():
    return Grader(locate=False, threads=1)


@pytest.fixture
def write(tmp_path, grader):
    def objects(dataset, result=GRADED, grader=grader):
        return write_objects(tmp_path / "out", dicom_bytes(dataset), read(dataset), result, grader)

    return objects


def items(group):
    """A measurement group's codes, numbers and texts, by name."""
    pairs = ((item.name.meaning, item.value) for item in group[0].ContentSequence)
    return {name: getattr(value, "meaning", value) for name, value in pairs}


def test_the_report_gives_each_knee_its_grade_or_its_refusal(write, grader):
    dataset = film()
    report = hd.sr.srread(write(dataset).paths[0])
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    right, left = report.content.get_planar_roi_measurement_groups()
    assert [one.finding_sites[0].laterality.meaning for one in (right, left)] == ["Right", "Left"]
    assert items(left)["Kellgren-Lawrence grade"] == "KL 3"
    assert [one.value for one in left.get_measurements()] == list(LEFT.probabilities)
    assert left.roi.value.tolist() == [[80, 20], [160, 20], [160, 100], [80, 100], [80, 20]]
    assert left.roi.ContentSequence[0].referenced_sop_instance_uid == dataset.SOPInstanceUID
    assert items(left)["Algorithm Version"] == grader.sha256
    assert items(right)["Reason for refusal"] == IMPLANT.reason
    assert "KL" not in str(items(right))


@pytest.mark.parametrize(("flag", "word"), [(True, "Yes"), (False, "No")])
def test_the_report_carries_the_range_and_the_flag_of_a_calibrated_model(write, flag, word):
    doubted = replace(LEFT, candidates=(1, 2, 3), needs_review=flag)
    path = write(film(), Result("", "graded", None, (doubted, LEFT))).paths[0]
    groups = hd.sr.srread(path).content.get_planar_roi_measurement_groups()
    calibrated, plain = map(items, groups)
    assert {name: value for name, value in calibrated.items() if name not in plain} == {
        "Lowest plausible Kellgren-Lawrence grade": "KL 1",
        "Highest plausible Kellgren-Lawrence grade": "KL 3",
        "Needs review by a reader": word,
    }
    assert_conforms(path)


def test_a_model_of_another_task_is_refused(write, tmp_path):
    other = Grader(edited_model(tmp_path / "m.onnx", task="ordinal"), locate=False, threads=1)
    with pytest.raises(ModelError, match="task is 'ordinal'"):
        write(film(), GRADED, other)
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_private_class_and_a_sloppy_uid_are_referred_to_as_they_are(write):
    path = write(film(SOPClassUID="2.25.1", SOPInstanceUID="1.02.3")).paths[0]
    group = hd.sr.srread(path).content.get_planar_roi_measurement_groups()[0][0]
    (region,) = (one for one in group.ContentSequence if one.ValueType == "SCOORD")
    (source,) = region.ContentSequence[0].ReferencedSOPSequence
    assert (source.ReferencedSOPClassUID, source.ReferencedSOPInstanceUID) == ("2.25.1", "1.02.3")


def test_the_capture_admits_to_its_sources_lossy_past_and_burnt_in_text(write):
    path = write(film(LossyImageCompression="01", BurnedInAnnotation="YES")).paths[1]
    capture = dcmread(path)
    assert (capture.LossyImageCompression, capture.BurnedInAnnotation) == ("01", "YES")
    assert_conforms(path)
    assert "LossyImageCompression" not in dcmread(write(film()).paths[1])


def test_a_lossy_syntax_counts_though_the_source_does_not_admit_to_it(write):
    dataset = film(0, uid.JPEGBaseline8Bit)
    dataset.pop("LossyImageCompression", None)
    assert dcmread(write(dataset).paths[1]).LossyImageCompression == "01"


@pytest.mark.parametrize(
    ("tagged", "knees", "expected"),
    [
        ("L", (LEFT,), ("L", None)),
        ("B", (IMPLANT, LEFT), (None, "B")),
        ("L", (IMPLANT, LEFT), ("", None)),
        ("R", (replace(LEFT, side="unknown"),), ("", None)),
    ],
)
def test_the_capture_states_the_side_unless_it_is_in_doubt(write, tagged, knees, expected):
    dataset = film(ImageLaterality=tagged, PatientOrientation=["L", "F"])
    path = write(dataset, replace(GRADED, knees=knees)).paths[1]
    capture = dcmread(path)
    assert (capture.get("Laterality"), capture.get("ImageLaterality")) == expected
    assert capture.PatientOrientation == ["L", "F"]
    assert_conforms(path)


def test_an_id_with_a_backslash_is_not_cut_down_to_another(write):
    for path in write(film(PatientID="12\\345", AccessionNumber="7\\1")).paths:
        assert b"12\\345" in path.read_bytes() and dcmread(path).AccessionNumber == ["7", "1"]


def test_ids_keep_their_issuers(write):
    issuer = Dataset()
    issuer.UniversalEntityID, issuer.UniversalEntityIDType = "2.25.7", "ISO"
    issuers = dict.fromkeys(
        ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence"), (issuer,)
    )
    for path in write(film(**issuers)).paths:
        assert [dcmread(path)[keyword][0] for keyword in issuers] == [issuer, issuer]
        assert_conforms(path)


@pytest.mark.parametrize("offset", ["+1400", "-1130"])
def test_every_time_is_in_the_studys_zone(write, offset):
    before = datetime.datetime.now(datetime.UTC)
    for one in map(dcmread, write(film(TimezoneOffsetFromUTC=offset)).paths):
        stated = one.ContentDate + one.ContentTime + one.TimezoneOffsetFromUTC
        made = datetime.datetime.strptime(stated, "%Y%m%d%H%M%S.%f%z")
        assert before <= made <= datetime.datetime.now(datetime.UTC)


@pytest.mark.parametrize(
    ("terms", "name"),
    [("ISO_IR 13", "ｽｽﾞｷ^ﾊﾅ"), (["ISO 2022 IR 13", "ISO 2022 IR 87"], "ｽｽﾞｷ^ﾊﾅ=鈴木^花")],
)
def test_half_width_katakana_keep_their_character_set_if_all_else_fits_it(write, terms, name):
    dataset = film(SpecificCharacterSet=terms, PatientName=name)
    for result, expected in ((GRADED, terms), (Result("", "refused", "무릎"), "ISO_IR 192")):
        report = dcmread(write(dataset, result).paths[0])
        assert (report.SpecificCharacterSet, report.PatientName) == (expected, name)


@pytest.mark.filterwarnings("ignore:Unknown encoding")
@pytest.mark.parametrize(
    ("declared", "codec", "text"),
    [
        ("ISO_IR 100", "cp1252", "Š123…"),
        ("ISO_IR 100", "utf-8", "Šarà"),
        ("ISO_IR 203", "iso8859-15", "Šimek"),
        (None, "utf-8", "Müller"),
        (None, "gbk", "王小东"),
    ],
)
def test_a_wrongly_declared_identity_keeps_its_bytes(tmp_path, grader, declared, codec, text):
    raw, tags = text.encode(codec), {"SpecificCharacterSet": declared} if declared else {}
    content = dicom_bytes(film(PatientID="Q" * len(raw), PatientName="Q" * len(raw), **tags))
    content = content.replace(b"Q" * len(raw), raw, 2)

    paths = write_objects(tmp_path, content, read(content), GRADED, grader).paths

    for one in map(dcmread, paths):
        assert one.get("SpecificCharacterSet") == declared
        assert [one.get_item(key).value.strip() for key in ("PatientID", "PatientName")] == [
            raw
        ] * 2
    assert len(paths) == 2


def test_a_lone_set_of_two_byte_codes_becomes_utf_8(write):
    report = dcmread(write(film(SpecificCharacterSet="ISO 2022 IR 87", PatientID="山田")).paths[0])
    assert (report.SpecificCharacterSet, report.PatientID) == ("ISO_IR 192", "山田")


def test_an_id_that_cannot_be_decoded_gets_no_objects(tmp_path, grader):
    content = dicom_bytes(film(PatientID="QQQQ", SpecificCharacterSet="ISO_IR 192"))
    content = content.replace(b"QQQQ", b"\xfc123", 1)
    written = write_objects(tmp_path, content, read(content), GRADED, grader)
    assert not written.paths and "PatientID is not in its declared" in written.reason


def test_a_reason_in_any_script_survives(write):
    report = hd.sr.srread(write(film(), Result("", "refused", "Not 膝.")).paths[0])
    (group,) = report.content.get_image_measurement_groups()
    assert items(group)["Reason for refusal"] == "Not 膝."


def test_a_refused_film_never_reads_as_kl_0(write):
    report = hd.sr.srread(write(film(), REFUSED).paths[0])
    (group,) = report.content.get_image_measurement_groups()
    assert items(group)["Grading outcome"] == "Refused: no grade was given"
    assert items(group)["Reason for refusal"] == REFUSED.reason and "KL" not in str(items(group))


@pytest.mark.parametrize("result", [GRADED, REFUSED])
def test_both_objects_conform_and_are_marked_new_series_of_the_study(write, grader, result):
    dataset = film()
    paths = write(dataset, result).paths
    written = [dcmread(path) for path in paths]
    assert len({one.SeriesInstanceUID for one in (dataset, *written)}) == 3
    for one in written:
        assert (one.StudyInstanceUID, one.PatientID) == (dataset.StudyInstanceUID, "P0042")
        assert one.AccessionNumber == one.StudyID == "" and not one["PatientBirthDate"].value
        assert (one.DeviceUID, one.SoftwareVersions[1]) == (grader.card.uid, grader.sha256)
        assert one.file_meta.ImplementationClassUID == marks.IMPLEMENTATION_CLASS
        assert one.ContentQualification == "RESEARCH" and "research use" in one.SeriesDescription
    for path in paths:
        assert_conforms(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("version", ["0.9.0", "0.10.0"])
def test_a_version_of_any_length_leaves_the_hash_valid(write, grader, monkeypatch, version):
    monkeypatch.setattr(marks, "software", lambda: version)
    assert dcmread(write(film()).paths[0]).SoftwareVersions == [version, grader.sha256]


def test_the_capture_shows_the_overlay(write):
    dataset = film(PhotometricInterpretation="MONOCHROME1")
    shown = dcmread(write(dataset).paths[1]).pixel_array.astype(int)
    assert np.abs(shown - overlay.draw(read(dataset), GRADED)).max() <= 1


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Buc^Jérôme"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        ("GB18030", "王小东"),
    ],
)
def test_a_name_survives_and_is_not_logged(write, caplog, character_set, name):
    dataset = film(SpecificCharacterSet=character_set, PatientName=name)
    caplog.set_level(logging.WARNING, "highdicom")
    paths = write(dataset).paths
    assert [dcmread(path).PatientName for path in paths] == [name, name]
    assert name not in caplog.text
    for path in paths:
        assert_conforms(path)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_malformed_attributes_are_mended_or_left_empty(write):
    odd = {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "2020.01.31"}
    for path in write(film(PatientName=None, StudyTime="10:30:00", **odd)).paths:
        one = dcmread(path)
        assert (one.StudyDate, one.StudyTime) == ("20200131", "103000")
        assert not (one.PatientSex or one.PatientBirthDate or one.PatientName)
        assert_conforms(path)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_flaws_that_pydicom_lets_pass_are_not_copied(write):
    odd = {"StudyDate": "2020 1 1", "StudyTime": "103000.", "TimezoneOffsetFromUTC": "CET"}
    for path in write(film(SpecificCharacterSet="ISO_IR 100", StudyID="a\x07b", **odd)).paths:
        one = dcmread(path)
        assert (one.StudyDate, one.StudyTime, one.StudyID) == ("", "103000", "ab")
        assert "TimezoneOffsetFromUTC" not in one


def test_uids_follow_the_film_and_the_model(write, tmp_path):
    def uids(*arguments):
        return {dcmread(path).SOPInstanceUID for path in write(*arguments).paths}

    dataset = film()
    first = uids(dataset)
    assert uids(dataset) == first
    other = Grader(edited_model(tmp_path / "m.onnx", seed=99), locate=False, threads=1)
    assert not first & uids(dataset, GRADED, other)
    dataset.PixelData = knee(1).tobytes()
    assert not first & uids(dataset)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("PatientID", "P7"),
        ("IssuerOfPatientID", "North"),
        ("PatientName", "Right^Person"),
        ("PatientBirthDate", "19500101"),
        ("AccessionNumber", "A2"),
        ("SeriesInstanceUID", "1.2.3"),
    ],
)
def test_a_corrected_film_gets_a_new_result(write, keyword, value):
    dataset = film()
    first = write(dataset).paths
    dataset.StudyDescription = "Coerced by a router"
    assert write(dataset).paths == first
    setattr(dataset, keyword, value)
    assert not set(first) & set(write(dataset).paths)


def test_another_range_flag_or_refused_side_gets_a_new_result(write):
    dataset = film()
    doubts = ((3,), False), ((2, 3), False), ((2, 3), True)
    knees = [replace(LEFT, candidates=some, needs_review=flag) for some, flag in doubts]
    assert len({write(dataset, replace(GRADED, knees=(one,))).paths for one in knees}) == 3
    dataset.Laterality = "L"
    first = write(dataset, REFUSED).paths
    dataset.Laterality = "R"
    assert write(dataset, REFUSED).paths != first


def test_its_own_capture_is_known_by_either_mark(write, tmp_path, grader):
    path = write(film()).paths[1]
    for keyword, value in (("Manufacturer", "Router"), ("SOPInstanceUID", "1.2.3")):
        capture = dcmread(path)
        setattr(capture, keyword, value)
        result = grader.grade(capture)
        assert (result.status, result.reason) == ("refused", marks.OWN_OUTPUT)
        assert write_objects(tmp_path, capture, None, result, grader).reason == marks.OWN_OUTPUT


def test_a_film_whose_pixels_are_unreadable_gets_a_report_alone(tmp_path, grader):
    blank = dicom_dataset(knee() * 0)
    (path,) = write_objects(tmp_path, blank, None, grader.grade(blank), grader).paths
    assert path.name.endswith(".sr.dcm")
    assert_conforms(path)


def test_inputs_without_a_study_get_a_reason_and_no_file(tmp_path, grader):
    Image.fromarray(knee()).save(tmp_path / "knee.png")
    for source, reason in (
        (tmp_path / "knee.png", "not DICOM"),
        (tmp_path / "absent.dcm", "not DICOM"),
        (knee(), "not DICOM"),
        (film(StudyInstanceUID=None), "lacks a valid study"),
        (film(SOPClassUID=uid.CTImageStorage), "not of a class"),
    ):
        written = write_objects(tmp_path / "out", source, None, REFUSED, grader)
        assert written.paths == () and reason in written.reason
    assert not (tmp_path / "out").exists()


def test_a_failed_write_keeps_the_systems_error(write):
    resource = pytest.importorskip("resource")
    dataset, usual = film(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        with pytest.raises(OSError) as raised:
            write(dataset)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert raised.value.errno == errno.EFBIG
