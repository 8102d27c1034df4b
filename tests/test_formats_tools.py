"""What labelling tools save: missing points, boxes, encodings, projects, and files that go back to those tools."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from test_formats_reading import CSV, POINTS, TPS, coco, cvat, label_studio, labelme, xml

from facefit import Dataset, FacefitError, Sample, read_dataset, write_dataset
from facefit.schemes import numbered_scheme

GAP = [[50, 50], [np.nan, np.nan], [60, 40]]
TABLE = "image,x1,y1,x2,y2,x3,y3\na.jpg,50,50,{},60,40\n"
SECOND_MISSING = {
    "minus.csv": TABLE.format("-1,-1"),
    "zero.csv": TABLE.format("0,0"),
    "far.csv": TABLE.format("999,999"),
    "flags.csv": "image,x1,y1,v1,x2,y2,v2,x3,y3,v3\na.jpg,50,50,2,7,8,0,60,40,1\n",
    "words.csv": "file,a_x,a_y,b_x,b_y,c_x,c_y,a visible,b visible,c visible\na.jpg,50,50,7,8,60,40,TRUE,FALSE,TRUE",
    "scores.csv": "file,p_x1,p_y1,p_conf1,p_x2,p_y2,p_conf2,p_x3,p_y3,p_conf3\na.jpg,50,50,.9,7,8,.1,60,40,1\n",
    "long.csv": "file,x,y,score\na.jpg,50,50,0.9\na.jpg,7,8,0.1\na.jpg,60,40,0.8\n",
    "dlc.csv": "scorer" + ",m" * 9 + "\nbodyparts,a,a,a,b,b,b,c,c,c\ncoords" + ",x,y,likelihood" * 3
    + "\n0,50,50,.9,7,8,.1,60,40,1",
    "a.tps": "LM=3\n50 30\n-1 -1\n60 40\nIMAGE=a.jpg",
    "a.pts": "{\n51 51\n-1 -1\n61 41\n}",
    "a.xml": xml([("0", 50, 50), ("1", -1, -1), ("2", 60, 40)]),
    "a.json": coco({"keypoints": [50, 50, 2, -1, -1, 2, 60, 40, 2]}),
    "scored.json": coco({"keypoints": [50, 50, 0.9, 7, 8, 0.02, 60, 40, 1]}),
    "labels/a.txt": "0 0.55 0.55 0.2 0.2 0.5 0.625 0.98 0 0 0.02 0.6 0.5 0.91\n",
}  # fmt: skip


@pytest.mark.parametrize("name", SECOND_MISSING)
def test_every_mark_of_a_missing_point_follows_one_rule(save, name):
    np.testing.assert_allclose(read_dataset(save(name, SECOND_MISSING[name])).points, [GAP])


def test_what_only_looks_like_a_mark_is_a_point(save):
    for cells in ("-1,5", "-2,-3", "120,90"):
        assert np.isfinite(read_dataset(save("a.csv", TABLE.format(cells))).points).all()
    assert read_dataset(save("a.csv", "file,x1,y1,x2,y2,x3,y3\na.jpg,0,0,9,0,0,9")).points[0, 0].tolist() == [
        0,
        0,
    ]
    assert read_dataset(save("a.csv", SECOND_MISSING["long.csv"]), min_score=0).points[0, 1].tolist() == [
        7,
        8,
    ]
    np.testing.assert_array_equal(
        read_dataset(save("a.csv", SECOND_MISSING["flags.csv"]))[0].occluded, [0, np.nan, 1]
    )


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("x_center,y_center,width,height", "25,30,40,40"),
        ("cx,cy,w,h", "25,30,40,40"),
        ("x,y,w,h", "5,10,40,40"),
        ("x1,y1,x2,y2", "5,10,45,50"),
        ("x_1,y_1,width,height", "5,10,40,40"),
        ("xmin,xmax,ymin,ymax", "5,45,10,50"),
        ("bbox_x,bbox_y,bbox_width,bbox_height", "5,10,40,40"),
        ("Face Left,Face Top,Face Right,Face Bottom", "5,10,45,50"),
        ("bb_x1,bb_y1,bb_x2,bb_y2", "5,10,45,50"),
    ],
)
@pytest.mark.parametrize("points", ["a_x,a_y,b_x,b_y", "lm_x1,lm_y1,lm_x2,lm_y2"])
def test_a_box_under_any_common_name_is_the_box(save, headings, cells, points):
    (sample,) = read_dataset(save("a.csv", f"image,{headings},{points}\na.jpg,{cells},10.5,20,30,40"))
    assert (sample.points.tolist(), sample.box.tolist()) == (POINTS, [5, 10, 45, 50])


def test_the_command_says_what_it_understood_and_what_it_left_out(save, run):
    table = save("a.csv", "kind,photo,x_tip,y_tip,a_x,a_y,a_z,b_x,b_y\nfly,a.jpg,1,2,10.5,20,3,30,40\n")
    status, _, said = run("convert", table, table.with_name("out.json"))
    assert status == 0
    for words in (
        "2 points: a, b",
        "column(s) photo",
        f"found in {table.parent}",
        "left out the column(s) x_tip, y_tip, a_z",
    ):
        assert words in said


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_text_as_windows_saves_it(save, encoding):
    shutil.copy(save("b", "").with_name("a.jpg"), picture := save("José.jpg", ""))
    for name, text in {
        "a.csv": CSV,
        "a.txt": TPS + "COMMENT=12 °C",
        "a.xml": xml(zip("01", *zip(*POINTS, strict=True), strict=True)),
    }.items():
        (sample,) = read_dataset(save(name, text.replace("a.jpg", "José.jpg").encode(encoding)))
        assert (sample.image, sample.points.tolist()) == (picture, POINTS)


def test_files_with_their_points_in_another_order_join_by_name(save):
    first = read_dataset(save("a.csv", "image,a_x,a_y,b_x,b_y\na.jpg,10.5,20,30,40"))
    assert (
        first + read_dataset(save("b.csv", "image,b_x,b_y,a_x,a_y\na.jpg,30,40,10.5,20"))
    ).points.tolist() == [POINTS] * 2
    with pytest.raises(FacefitError, match="only the first has b; only the second has c"):
        first + read_dataset(save("c.csv", "image,a_x,a_y,c_x,c_y\na.jpg,1,2,3,4"))


def test_pictures_in_several_folders(save):
    pictures = [save(name, "") for name in ("one/b.jpg", "two/c.jpg", "one/d.jpg", "two/d.jpg")]
    table = save("far/a.csv", "image,x1,y1\nb.jpg,1,2\nc.jpg,1,2\nold/two/d.jpg,1,2\n")
    folders = [pictures[0].parent, pictures[1].parent]
    assert [sample.image for sample in read_dataset(table, images=folders)] == [*pictures[:2], pictures[3]]
    with pytest.raises(FacefitError, match="could be"):
        read_dataset(save("far/a.csv", "image,x1,y1\nd.jpg,1,2\n"), images=folders)


TWO_FLIES = [[[10, 8], [20, 16]], [[70, 8], [80, 16]]]


def test_any_enclosing_shape_tells_objects_apart(save):
    content = json.loads(
        labelme(*((name, [point], None) for fly in TWO_FLIES for name, point in zip("ab", fly, strict=True)))
    )
    content["shapes"] += [
        {"label": "fly", "shape_type": "polygon", "points": [[0, 0], [60, 0], [0, 60]]},
        {"label": "fly", "shape_type": "circle", "points": [[75, 12], [85, 12]]},
    ]
    assert read_dataset(save("a.json", json.dumps(content))).points.tolist() == TWO_FLIES
    points = [
        {"keypointlabels": [n], "x": x, "y": y / 0.8}
        for fly in TWO_FLIES
        for n, (x, y) in zip("ab", fly, strict=True)
    ]
    boxes = [{"x": x, "y": 0, "width": 50, "height": 50} for x in (0, 50)]
    dataset = read_dataset(save("a.json", label_studio(*points, *boxes)))
    assert (dataset.points.tolist(), dataset.boxes.tolist()) == (
        TWO_FLIES,
        [[0, 0, 50, 40], [50, 0, 100, 40]],
    )


def test_cvat_skeletons_with_hidden_and_absent_points(save):
    part = '<points label="{}" outside="{}" occluded="{}" points="{}"/>'
    whole = part.format("head", 0, 0, "10,8") + part.format("tail", 0, 1, "20,16")
    partial = part.format("head", 1, 0, "1,1") + part.format("tail", 0, 0, "80,16")
    box = '<box label="fly" xtl="5" ytl="5" xbr="30" ybr="30"/>'
    dataset = read_dataset(
        save("a.xml", cvat(box + "".join(f'<skeleton label="fly">{p}</skeleton>' for p in (whole, partial))))
    )
    np.testing.assert_array_equal(dataset.points, [TWO_FLIES[0], [[np.nan] * 2, [80, 16]]])
    assert dataset.scheme.names == ("head", "tail") and dataset[0].occluded.tolist() == [0, 1]
    assert [sample.has_box for sample in dataset] == [True, False]


def test_a_deeplabcut_project_with_several_animals(save):
    config = save("config.yaml", "scorer: me\nbodyparts: MULTI!\nskeleton: [[head, tail]]\n")
    header = "scorer,,{}\nindividuals,,,a,a,a,a,b,b,b,b,single,single\nbodyparts,,{},hole,hole\ncoords,,{}\n"
    header = header.format(",me" * 10, ",head,head,tail,tail" * 2, ",x,y" * 5)
    save(
        "labeled-data/v/CollectedData_me.csv",
        header + "labeled-data,old name,1.png,10,8,20,16,70,8,80,16,5,5\n",
    )
    save("labeled-data/v/CollectedData_other.csv", header + "labeled-data,v,1.png" + ",1" * 10)
    picture = save("labeled-data/v/1.png", config.with_name("a.jpg").read_bytes())
    for path in (config, config.parent):
        dataset = read_dataset(path)
        assert (dataset.points.tolist(), dataset.scheme.edges) == (TWO_FLIES, ((0, 1),))
        assert [(sample.image, sample.id) for sample in dataset] == [(picture, "a"), (picture, "b")]


def test_sleap_labels_on_pictures_and_inside_a_package(save):
    sleap_io = pytest.importorskip("sleap_io")
    skeleton = sleap_io.Skeleton(
        ["tail", "one", "other"], edges=[("tail", "one")], symmetries=[("one", "other")]
    )
    Image.fromarray(pixels := np.tile(np.arange(100, dtype=np.uint8), (80, 1))).save(
        picture := save("b.png", "")
    )
    instance = sleap_io.Instance.from_numpy(np.array(GAP), skeleton)
    frame = sleap_io.LabeledFrame(sleap_io.load_video([str(picture)]), 0, [instance])
    for name, embed in (("a.slp", False), ("a.pkg.slp", "user")):
        sleap_io.Labels([frame]).save(str(picture.with_name(name)), embed=embed)
        dataset = read_dataset(picture.with_name(name))
        np.testing.assert_array_equal(dataset.points, [GAP])
        np.testing.assert_array_equal(Image.open(dataset[0].image), pixels)
        assert (dataset.scheme.names, dataset.scheme.mirror) == (("tail", "one", "other"), (0, 2, 1))


def test_tps_curves_are_kept_on_writing_also_by_way_of_a_table(save):
    text = "LM=1\n5 6\nCURVES=2\nPOINTS=2\n10 60\n30 40\nPOINTS=1\n50 20\nIMAGE=a.jpg\n"
    path = save("a.tps", text)
    assert len(read_dataset(path).scheme) == 1
    dataset = read_dataset(path, curves=True)
    assert dataset.points.tolist() == [[[5, 74], [10, 20], [30, 40], [50, 60]]]
    write_dataset(dataset, path.with_name("b.csv"))
    assert write_dataset(read_dataset(path.with_name("b.csv")), path.with_name("b.tps")) == []
    assert path.with_name("b.tps").read_text() == text


def test_predictions_in_tps_have_ids_and_doubtful_ones_are_named(save, run, photo_path):
    blank = save("b", "").with_name("a.jpg")
    _, _, said = run(
        "detect", blank, photo_path, "--box", "whole", "-o", output := blank.with_name("out.tps")
    )
    assert [sample.id for sample in read_dataset(output, y_up=True)] == ["a", "astronaut"]
    assert f"fit(s) have a confidence under 0.5, and are likely wrong: {blank}" in said


@pytest.mark.parametrize("name", ["José.jpg", "Tom & Jerry.jpg"])
def test_dlib_and_we_read_each_others_names(tmp_path, photo_path, name):
    dlib = pytest.importorskip("dlib")
    shutil.copy(photo_path, picture := tmp_path / name)
    write_dataset(Dataset(numbered_scheme(2), [Sample(picture, [[10, 20], [30, 40]])]), tmp_path / "ours.xml")
    theirs = dlib.image_dataset_metadata.load_image_dataset_metadata(str(tmp_path / "ours.xml"))
    assert theirs.images[0].filename == name
    dlib.image_dataset_metadata.save_image_dataset_metadata(theirs, str(tmp_path / "theirs.xml"))
    (sample,) = read_dataset(tmp_path / "theirs.xml")
    assert (sample.image, sample.points.tolist()) == (picture, [[10, 20], [30, 40]])


def test_pycocotools_and_evaluate_take_our_predictions_under_the_labels_ids(tmp_path, photo_path, run):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth, fitted, listed = (tmp_path / f"{name}.coco.json" for name in ("truth", "fitted", "listed"))
    run("detect", photo_path, "-o", truth)
    content = json.loads(truth.read_text())
    content["images"][0]["id"] = content["annotations"][0]["image_id"] = 785
    truth.write_text(json.dumps(content))
    assert run("detect", truth, "-o", fitted)[0] == 0
    evaluation = COCOeval(COCO(truth), COCO(fitted), "keypoints")
    evaluation.params.kpt_oks_sigmas = np.full(68, 0.05)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)
    listed.write_text(json.dumps(json.loads(fitted.read_text())["annotations"]))
    status, output, _ = run("evaluate", truth, "--predictions", listed, "--json")
    assert status == 0 and json.loads(output.splitlines()[-1])["nme"] < 2
