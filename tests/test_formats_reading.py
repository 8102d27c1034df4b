"""Each format's conventions, files as people save them, and bad records."""

import json
import time

import numpy as np
import pytest

from facefit import FacefitError, Faces, read_dataset
from facefit.formats import read_boxes, text
from facefit.results.rows import RESULT_KINDS, format_rows
from facefit.results.writer import ResultWriter
from facefit.schemes import numbered_scheme

POINTS = [[10.5, 20], [30, 40]]
CSV = "image,x1,y1,x2,y2\na.jpg,10.5,20,30,40\n"
TPS = "LM=2\n10.5 60\n30. 40.\nIMAGE=a.jpg\n"
PTS = "version: 1\nn_points: 2\n{\n11.5 21\n31 41\n}\n"
YAML = "path: /stale\ntrain: images/train\nkpt_shape: [2, 3]\nnames: {0: fly}\n"


def xml(parts, box="top='5' left='4' width='40' height='50'"):
    body = "".join(f"<part name='{name}' x='{x}' y='{y}'/>\n" for name, x, y in parts)
    return f"<dataset><images>\n<image file='a.jpg'>\n<box {box}>\n{body}</box></image></images></dataset>"


def coco(*annotations, names=(), image=(), **category):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.jpg", **dict(image)}],
            "categories": [
                {"id": 1, "name": "fly", "keypoints": names, **category},
                {"id": 2, "name": "bee"},
            ],
            "annotations": [{"image_id": 1, "category_id": 1, **annotation} for annotation in annotations],
        }
    )


def labelme(*shapes):
    listed = [
        {
            "label": label,
            "points": points,
            "group_id": group,
            "shape_type": ("point", "rectangle")[len(points) > 1],
        }
        for label, points, group in shapes
    ]
    return json.dumps({"imagePath": "..\\data\\a.jpg", "shapes": listed})


def cvat(shapes):
    return f'<annotations><image name="a.jpg" width="100" height="80">{shapes}</image></annotations>'


def label_studio(*values):
    result = [{"original_width": 100, "original_height": 80, "value": value} for value in values]
    return json.dumps(
        [{"data": {"img": "/data/upload/1/0b7e41c2-a.jpg"}, "annotations": [{"result": result}]}]
    )


def test_files_from_other_tools(shared):
    folder = shared / "formats"
    expectations = json.loads((folder / "expected.json").read_text())
    del expectations["_about"]
    for name, expected in expectations.items():
        parts = [read_dataset(folder / name, group=group) for group in expected.get("groups", [None])]
        first = parts[0][0]
        labelled = first.points[np.isfinite(first.points[:, 0])]
        assert sum(map(len, parts)) == expected["objects"], name
        assert [len(part.scheme) for part in parts] == np.ravel(expected["points_per_object"]).tolist(), name
        assert len(parts[0].by_image().keys() - {None}) == expected["images"], name
        assert len(labelled) == expected["first_object_labelled"], name
        ends = [expected[f"{end}_point"] or expected[f"raw_{end}_point"] for end in ("first", "last")]
        np.testing.assert_allclose(labelled[[0, -1]], ends, atol=1e-3, err_msg=name)
        if "first_object_image_path" in expected:
            assert first.image.samefile(folder / expected["first_object_image_path"]), name


def test_the_wings_table_is_not_misread(shared):
    folder = shared / "wings" / "landmark-examples"
    with pytest.raises(FacefitError, match="--y-up"):
        read_dataset(folder / "csv-example.csv")
    table, tps = read_dataset(folder / "csv-example.csv", y_up=True), read_dataset(folder / "tps-example.tps")
    np.testing.assert_array_equal(table.points, tps.points)
    table.require_images()


SAME_POINTS = {
    "a.csv": CSV,
    "excel.csv": "\ufeffsep=;\r\nWings, 2024;;\r\n\r\nId;X1;Y1;X2;Y2;;\r\na.jpg;10,5;20;30;40;;\r\n;;;\r\n",
    "quoted.csv": '"","id","x1","y1","x2","y2"\n"1","a","10,5","20","30","40"\n',
    "summed.csv": CSV + "Total,1\u00a0010.5,20,30,40\n",
    "boxed.csv": "file,x1,y1,x2,y2,nose_x,nose_y,tail_x,tail_y\na.jpg,0,0,50,50,10.5,20,30,40",
    "tabs.txt": CSV.replace(",", "\t").replace("\n", "\r"),
    "blocks.csv": "x_1, x_0, y_0, y_1, X_0, Y_0, gaze_0_x, gaze_0_y, file\n30, 10.5, 20, 40, 1,1,0,0, A.JPG",
    "named.csv": "specimen,nose.x,nose.y,tail x,tail y\n# first day\nC:\\old\\a.jpg,10.5,20,30,40\n",
    "celeba.txt": "1\nleft_x left_y  right_x right_y\na.jpg 10.5   20 30 40 \n",
    "row names.csv": '"","1.X","1.Y","2.X","2.Y"\n"a",10.5,20,30,40\n',
    "write.table.txt": '"x1" "y1" "x2" "y2"\n"a" 10.5 20 30 40\n',
    "species.csv": "species,image_id,noseX (px),noseY (px),tailX (px),tailY (px)\ncat,a.jpg,10.5,20,30,40\n",
    "stems.csv": "species,code,sex,nosex,nosey,tailx,taily\ncat,a,f,10.5,20,30,40\n",
    "centred.csv": "image,x_center,y_center,width,height,a_x,a_y,b_x,b_y\na.jpg,20,30,40,40,10.5,20,30,40\n",
    "corners.csv": "image,x1,y1,x2,y2,lm_x1,lm_y1,lm_x2,lm_y2\na.jpg,5,5,50,50,10.5,20,30,40\n",
    "sized.csv": "image,width,height,center_x,center_y,tail_x,tail_y\na.jpg,100,80,10.5,20,30,40\n",
    "posed.csv": "image,pose_x,pose_y,bbox_x,bbox_y,bbox_w,bbox_h,a_x,a_y,b_x,b_y\na.jpg,1,2,5,5,40,40,10.5,20,30,40",
    "bare.csv": "Wings\na.jpg,10.5,20,30,40\n",
    "bare last.txt": "10.5 20 2 30 40 2 a.jpg\n",
    "imagej.csv": " ,Label,Area,X,Y\n1,a.jpg:0020-0010,0,10.5,20\n2,a.jpg:0040-0030,0,30,40\n3,Mean,0,20,30\n",
    "long.csv": "image;landmark;x;y\na.jpg;2;30;40\na.jpg;1;10,5;20\n",
    "dlc.csv": "scorer,me,me,me,me\nbodyparts,b,b,a,a\ncoords,x,y,x,y\nlabeled-data\\v\\a.jpg,10.5,20,30,40\n",
    "dlc3.csv": "scorer,,,m,m,m,m\nbodyparts,,,b,b,a,a\ncoords,,,x,y,x,y\nlabeled-data,v,a.jpg,10.5,20,30,40\n",
    "cvat.xml": cvat('<points label="fly" points="10.5,20;30,40"/>'),
    "singles.xml": cvat('<points label="2" points="30,40"/><points label="1" points="10.5,20"/>'),
    "studio.json": label_studio(
        {"keypointlabels": ["a"], "x": 10.5, "y": 25}, {"keypointlabels": ["b"], "x": 30, "y": 50}
    ),
    "studio text.json": label_studio(
        {"keypointlabels": ["a"], "x": "10.5", "y": "25"}, {"keypointlabels": ["b"], "x": 30, "y": 50}
    ),
    "results.json": '[{"image_id": "a", "category_id": 1, "keypoints": [10.5, 20, 0.9, 30, 40, 0.8], "score": 0.9}]',
    "labels/a.txt": "0 0.2 0.4 0.3 0.4 0.105 0.25 0.99 0.3 0.5 0.97 0.91\n",
    "curves.tps": "LM=0\nCURVES=1\nPOINTS=2\n10.5 60\n30 40\nIMAGE=a.jpg\n",
    "geomorph.tps": TPS.replace("IMAGE", "ID"),
    "stem.tps": TPS.replace("IMAGE=a.jpg", "ID=a"),
    "a.tps": TPS,
    "loose.TPS": "\ufeffFly\r\nlm = 2\r\n10,5\t60\r\n30 40\r\nCURVES=1\r\nPOINTS=1\r\n1 1\r\n\r\nimage=a.jpg",
    "tps.txt": TPS,
    "a.pts": PTS,
    "a_1.pts": "\ufeff{\r\n11,5 21\r\n\r\n31\t41 }",
    "a.xml": "\ufeff" + xml([("10", 30, 40), ("9", 10.5, 20)]),
    "scrambled.json": coco({"keypoints": [30, 40, 2, 10.5, 20, 2]}, names=["2", "1"]),
    "labelme.json": labelme(("p2", [[30, 40]], None), ("p1", [[10.5, 20]], None)),
    "a.ljson": '{"version": 2, "landmarks": {"points": [[20, 10.5], [40, 30]]}}',
    "1/a.ljson": '{"groups": [{"landmarks": [{"point": [20, 10.5]}]}, {"landmarks": [{"point": [40, 30]}]}]}',
}


@pytest.mark.parametrize("name", SAME_POINTS)
def test_every_spelling_gives_the_same_sample(save, name, tmp_path):
    (sample,) = read_dataset(save(name, SAME_POINTS[name]))
    np.testing.assert_allclose(sample.points, POINTS)
    assert sample.image == tmp_path / "data" / "a.jpg"


FAULTS = [
    ("a.csv", CSV + "a.jpg,1,2,three,4\n", "line 3: 'three' is not a number"),
    ("a.csv", CSV + "a.jpg,1,2,3\n", "line 3: has 4 cells"),
    ("a.csv", CSV + "a.jpg,1,5,2,3,4\n", "line 3: has 6 cells"),
    ("a.csv", CSV + "a.jpg,1,2,3,\n", "line 3: point 1"),
    ("a.csv", CSV + "a.jpg,1,2,inf,4\n", "line 3: point 1"),
    ("a.csv", CSV + 'a.jpg,"1,234",2,3,4\n', "line 3: cannot tell thousands"),
    ("a.csv", "id;x1;y1\na.jpg;1.073;20\n", "line 2: cannot tell thousands from decimals in '1.073'"),
    ("a.csv", "", "is empty"),
    ("a.csv", "image,x1,y1,x2\n", "line 1: point '2' needs"),
    ("a.csv", "name,length\nwing,3\n", "no header"),
    ("a.csv", "a.jpg,1,2,3,4,5\n", "5 numbers a row may be more than points"),
    ("a.csv", "a.jpg,5,5,60,60,10,20,30,40,50,40\n", "10 numbers a row may be more than points"),
    ("a.csv", "image,a,b,c,d\na.jpg,1,2,3,4\n", "line 1: cannot tell the coordinates"),
    ("a.csv", "file,x,y,x,y\na.jpg,1,2,3,4\n", "line 1: cannot tell the coordinates from"),
    ("a.csv", " ,X,Y\n1,2,3\n", "set 'Display label'"),
    ("a.csv", "Label,X,Y\na.jpg,2,3\na.jpg,4,5\nb.jpg,6,7\n", "line 4: 1 points, but the first object has 2"),
    ("a.csv", "file,point,x,y\na.jpg,eye,2,3\na.jpg,eye,4,5\n", "line 3: a.jpg has a second point 'eye'"),
    ("a.csv", "image,x1,y1,v1\na.jpg,1,2,7\n", "line 2: a point's visibility"),
    ("a.xml", "<annotations><track/></annotations>", "CVAT for video"),
    ("a.json", '[{"image_id": 7, "keypoints": [1, 2, 1]}]', "COCO result list"),
    ("a.tps", "LM=0\nPOINTS=1\n1 2\nLM=0\nPOINTS=2\n1 2\n3 4\n", "line 4: its curves differ"),
    ("a.csv", "image,x1,y1,x2,y2\n", "no labelled points"),
    ("a.csv", "image,x1,y1,x2,y2,x3,y3\na.jpg,.1,.2,.5,.5,.3,.9\n", "smaller than a pixel"),
    ("a.csv", "image,x1,y1,x2,y2\na.jpg,400,300,500,600\n", "outside their pictures"),
    ("a.tps", TPS + "LM=2\n1 2\nID=1\n", "line 5: LM=2, but 1 points"),
    ("a.tps", TPS + TPS + "LM=1\n1 2\n", "line 9: 1 points, but others have 2"),
    ("a.tps", "LM3=1\n1 2 3\n", "line 1: three-dimensional"),
    ("a.tps", "LM=1\n1 2 3\n", "line 2: expected x and y"),
    ("a.tps", "LM=2001\n" + "1 2\n" * 2001, "the limit is 2000"),
    ("a.pts", PTS[:-3], "cut short"),
    ("a.pts", PTS.replace("31 41\n", ""), "n_points is 2, but 1"),
    ("a.xml", xml([("0", 1, 2), ("0", 3, 4)]), "line 5: the box has two parts named '0'"),
    ("a.xml", xml([], "top='1'"), "line 3: 'left' is missing"),
    ("a.xml", "<dataset>\n<images>", "line 2: not valid XML"),
    ("a.xml", '<!DOCTYPE d [<!ENTITY a "aaaa">]><dataset>&a;</dataset>', "entities"),
    ("a.json", '{"images": [],\n"annotations": [', "not valid JSON.*line 2"),
    ("a.json", "[" * 100_000, "not valid JSON"),
    ("a.json", '{"annotations": 3}', "'images' is missing"),
    ("a.json", '{"other": 3}', "not in a format"),
    ("a.json", coco({"keypoints": [1, 2, 2]}, {"keypoints": [1, 2]}), "annotation 2: has 2 numbers"),
    ("a.json", coco({"keypoints": [1, 2, 2], "image_id": 7}), "annotation 1: no image has the id 7"),
    ("a.json", coco({"keypoints": [1, 2, 2], "bbox": [1, 1, -5, 5]}), "annotation 1: the box has a negative"),
    ("a.json", coco({"keypoints": [1, 2, 2]}, image={"width": 200, "height": 160}), "labels are for 200×160"),
    ("a.json", labelme(("eye", [[1, 2]], None), ("eye", [[3, 4]], None)), "its own group_id"),
    ("a.txt", "1.5 " * 190 + "a.jpg", "line 1: a line of a WFLW list has 197 or 207"),
    ("a.txt", "1.5 " * 199 + "a.jpg", "line 1: a line of a WFLW list has 197 or 207"),
    ("a.yaml", "train: images", "'kpt_shape' is missing"),
    ("a.jsonl", '{"file": "a.jpg", "face": null}\n{"file": "a.j', "line 2"),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_is_named_with_its_place(save, name, content, message):
    with pytest.raises(FacefitError, match=message) as caught:
        read_dataset(save(name, content))
    assert name in str(caught.value) and "\n" not in str(caught.value)


def test_damaged_files_never_give_a_traceback(save):
    random, refused = np.random.default_rng(0), 0
    for name, content in SAME_POINTS.items():
        for _ in range(25):
            damaged, start = bytearray(content.encode()), random.integers(len(content))
            damaged[start : start + random.integers(4)] = random.choice(
                list(b'\0\n ",-.09=[]{}<e\xff'), 2
            ).tolist()
            try:
                assert not np.isinf(read_dataset(save(name, bytes(damaged))).points).any()
            except FacefitError:
                refused += 1
    assert refused > 100


def test_a_file_over_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10)
    with pytest.raises(FacefitError, match="the limit is"):
        read_dataset(save("a.csv", CSV))


def test_coco_visibility_crowds_and_categories(save):
    labelled = {"keypoints": [1, 2, 2, 3, 4, 1, 5, 6, 0], "bbox": [1, 2, 10, 20]}
    path = save("a.json", coco(labelled, labelled | {"iscrowd": 1}, {"category_id": 2, "bbox": [0, 0, 1, 1]}))
    (sample,) = read_dataset(path)
    np.testing.assert_array_equal(sample.points, [[1, 2], [3, 4], [np.nan] * 2])
    np.testing.assert_array_equal(sample.occluded, [0, 1, np.nan])
    (picture,) = read_boxes(path)
    assert sample.box.tolist() == picture.boxes[0].tolist() == picture.ignored[0].tolist() == [1, 2, 11, 22]
    path = save("a.json", coco(labelled, {"category_id": 2, "keypoints": [7, 8, 2]}))
    with pytest.raises(FacefitError, match="--group: fly, bee"):
        read_dataset(path)
    assert read_dataset(path, group="bee").points.tolist() == [[[7, 8]]]


def test_coco_without_a_visible_point_has_unknown_visibility(save):
    assert np.isnan(read_dataset(save("a.json", coco({"keypoints": [1, 2, 1, 3, 4, 1]}))).hidden).all()


@pytest.mark.parametrize(
    ("names", "mirror"),
    [
        (["nose", "left_eye", "right_eye"], (0, 2, 1)),
        (["wingR", "tail", "wingL"], (2, 1, 0)),
        (["nose", "left_eye", "tail"], None),
        (["head", "body", "tail"], None),
    ],
)
def test_mirror_pairs_from_names(save, names, mirror):
    scheme = read_dataset(
        save("a.json", coco({"keypoints": [9, 9, 2, 20, 9, 2, 9, 20, 2]}, names=names, skeleton=[[1, 3]]))
    ).scheme
    assert (scheme.names, scheme.mirror, scheme.edges) == (tuple(names), mirror, ((0, 2),))


def test_imglab_boxes_are_inclusive_and_ignored_ones_are_skipped(save):
    assert read_dataset(save("a.xml", xml([("0", 9, 9)])))[0].box.tolist() == [4, 5, 43, 54]
    (picture,) = read_boxes(save("a.xml", xml([], "top='5' left='4' width='2' height='2' ignore='1'")))
    assert (len(picture.boxes), picture.ignored.tolist()) == (0, [[4, 5, 5, 6]])


def test_tps_fields_and_skipped_landmarks(save):
    path = save(
        "a.tps", "LM=3\n-1 -1\n-2 5\n9 9\nIMAGE=a.jpg\nID=w 1\nSCALE=0,025\nLM=0\nIMAGE=b.jpg\nID=2\n"
    )
    (sample,) = read_dataset(path)
    np.testing.assert_array_equal(sample.points, [[np.nan, np.nan], [-2, 75], [9, 71]])
    assert (sample.id, sample.scale, sample.has_box) == ("w 1", 0.025, False)
    assert read_dataset(path, y_up=False).points[0, 2].tolist() == [9, 9]
    assert [(p.image.name, p.samples[0].id) for p in read_boxes(path)] == [("a.jpg", "w 1"), ("b.jpg", "2")]


def test_pts_folder_with_subsets_and_boxes(save):
    for name in ("easy/b.pts", "hard/deep/c d.pts", ".cache/x.pts", "easy/._b.pts"):
        save(name, PTS)
    folder = save("boxes.csv", "image,x0,y0,x1,y1\neasy/b.png,1,2,30,40\n").parent
    dataset = read_dataset(folder)
    assert [(sample.subset, sample.has_box) for sample in dataset] == [("easy", True), ("hard", False)]
    assert dataset.sources == (f"{folder.parent.name}/data",)
    assert read_dataset(folder / "easy").boxes.tolist() == [[1, 2, 30, 40]]
    np.testing.assert_array_equal(read_dataset(folder, pts_base=0).points, dataset.points + 1)
    assert read_boxes(folder / "boxes.csv")[0].boxes.tolist() == [[1, 2, 30, 40]]


def test_labelme_objects_without_groups_are_told_apart_by_their_rectangles(save):
    shapes = [
        ("fly", [[0, 0], [40, 40]]),
        ("fly", [[90, 40], [50, 0]]),
        ("head", [[60, 5]]),
        ("head", [[5, 5]]),
        ("tail", [[9, 30]]),
    ]
    save("b.json", labelme(("tail", [[1, 1]], 0), ("head", [[2, 2]], 1)))
    dataset = read_dataset(save("a.json", labelme(*[(*shape, None) for shape in shapes])).parent)
    assert dataset.scheme.names == ("head", "tail") and len(dataset) == 4
    np.testing.assert_array_equal(dataset.points[:2], [[[5, 5], [9, 30]], [[60, 5], [np.nan] * 2]])
    assert dataset.boxes[1].tolist() == [50, 0, 90, 40]


def test_yolo(save):
    path = save("data.yaml", YAML + "flip_idx: [1, 0]\n")
    save("labels/train/p.1.txt", "0 .5 .5 .2 .5 .1 .25 2 .3 .3 0\n")
    with pytest.raises(FacefitError, match=r"p\.1\.txt, line 1: cannot find"):
        read_dataset(path)
    save("images/train/p.1.jpg", (path.parent / "a.jpg").read_bytes())
    dataset = read_dataset(path.parent)
    np.testing.assert_allclose(dataset.points, [[[10, 20], [np.nan] * 2]])
    np.testing.assert_allclose(dataset.boxes, [[40, 20, 60, 60]])
    assert (dataset.scheme.mirror, dataset[0].subset) == ((1, 0), "train")


def test_wflw_with_box_and_flags(save):
    (sample,) = read_dataset(save("list.txt", "10 20 30 40 " * 49 + "5 6 50 60 0 0 0 0 1 0 my photo.jpg\n"))
    assert (sample.box.tolist(), sample.image.name) == ([5, 6, 50, 60], "my photo.jpg")
    assert np.isnan(sample.occluded).all()


@pytest.mark.parametrize("kind", RESULT_KINDS)
def test_results_read_back(save, kind):
    points, hidden, pose = np.array([POINTS], np.float32), np.array([[0.9, 0.2]]), np.array([[1.0, 2, 3]])
    faces = Faces(points, numbered_scheme(2), np.ones(1), hidden, hidden, pose, np.array([4]))
    with ResultWriter(path := save(f"out.{kind}", ""), kind) as writer:
        writer.write(format_rows(faces[:0], kind, {"file": "a.jpg"}, keep_empty=True))
        writer.write(format_rows(faces, kind, {"file": "=1+1.jpg"}))
    (sample,) = read_dataset(path)
    assert (sample.image.name, sample.id, sample.points.tolist()) == ("=1+1.jpg", "4", POINTS)
    assert (sample.occluded.tolist(), sample.pose.tolist()) == ([1, 0], [1, 2, 3])
    assert [len(picture.boxes) for picture in read_boxes(path)] == [0, 1]


def test_time_is_linear_in_the_number_of_records(save):
    def seconds(count):
        path = save("a.csv", "image,x1,y1\n" + "".join(f"lost/{i}.jpg,1,2\n" for i in range(count)))
        start = time.process_time()
        assert len(read_dataset(path)) == count
        return time.process_time() - start

    assert seconds(8000) < 25 * seconds(800)
