"""Finding the pictures that annotations name, and which way up their labels are."""

import numpy as np
import pytest
from PIL import Image
from test_formats_reading import CSV, coco, xml

from facefit import FacefitError, read_dataset
from facefit.images import read_image
from facefit.schemes import IBUG68


def test_pictures_are_found_nearby_only_where_that_is_unambiguous(save):
    path, first = save("labels/a.csv", CSV.replace("a.jpg", "w.jpg")), save("day1/w.jpg", "")
    assert read_dataset(path)[0].image == first
    second = save("day2/w.jpg", "")
    with pytest.raises(FacefitError, match=r"could be .*day1.* or .*day2.*--images"):
        read_dataset(path)
    assert read_dataset(path, images=second.parent)[0].image == second
    path = save("labels/a.csv", CSV.replace("a.jpg", "../day1/w.jpg"))
    assert [read_dataset(path, images=folder)[0].image for folder in (None, second.parent)] == [first, second]
    assert read_dataset(save("labels/a.csv", CSV.replace("a.jpg", "/gone/day2/w.jpg")))[0].image == second


def test_another_labelled_picture_never_stands_in_for_a_lost_one(save):
    save("day1/w.jpg", "")
    dataset = read_dataset(save("a.csv", "image,x1,y1\nday1/w.jpg,1,2\nday2/w.jpg,3,4\n"))
    with pytest.raises(FacefitError, match=r"1 image.*day2"):
        dataset.require_images()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_policy_by_format(save, orientation):
    stored, exif = Image.new("L", (100, 80)), Image.Exif()
    stored.putpixel((10, 20), 255)
    exif[0x0112] = orientation
    stored.save(picture := save("a.jpg", ""), "PNG", exif=exif)
    marked = np.argwhere(read_image(picture))[0, ::-1].tolist()
    for name, content in {
        "a.xml": xml([("0", 10, 20)]),
        "a.tps": "LM=1\n10 60\nIMAGE=a.jpg",
        "a.pts": "{\n11 21\n}",
    }.items():
        assert read_dataset(save(name, content)).points.tolist() == [[marked]], name
    table = save("a.csv", "image,x1,y1\na.jpg,10,20")
    assert read_dataset(table).points.tolist() == [[[10, 20]]]
    assert read_dataset(table, exif=False).points.tolist() == [[marked]]
    sized = save("a.json", coco({"keypoints": [10, 20, 2]}, image={"width": 100, "height": 80}))
    assert read_dataset(sized).points.tolist() == [[marked if orientation > 4 else [10, 20]]]


def test_the_wrong_direction_of_y_is_noticed(save, photo):
    points, rows = np.array([[203, 101], [246, 104], [224, 127], [224, 146]]), []
    for index, (left, top) in enumerate([(100, 0), (120, 10), (90, 25), (130, 5), (110, 40), (80, 30)]):
        Image.fromarray(photo[top : top + 330, left : left + 200]).save(save(f"{index}.jpg", ""))
        rows.append([f"{index}.jpg", *((points - [left, top]) * [1, -1] + [0, 330]).ravel()])
    path = save(
        "a.csv", "\n".join(["image,x1,y1,x2,y2,x3,y3,x4,y4", *(",".join(map(str, row)) for row in rows)])
    )
    with pytest.raises(FacefitError, match="only if y points up"):
        read_dataset(path)
    assert read_dataset(path, y_up=True).points[0, 0].tolist() == [103, 101]
    assert read_dataset(path, y_up=False).points[0, 0].tolist() == [103, 229]


def test_one_face_upside_down_in_a_table_is_noticed(save):
    points = np.full((68, 2), [50, 20])
    points[[*IBUG68.part("image_left_eye")]], points[[*IBUG68.part("image_right_eye")]] = (30, 60), (70, 60)
    header = ",".join(f"x{i},y{i}" for i in range(68))
    with pytest.raises(FacefitError, match="--y-up"):
        read_dataset(save("a.csv", f"image,{header}\na.jpg," + ",".join(map(str, points.ravel()))))
