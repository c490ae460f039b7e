"""Each format goes through its library. CZI and LIF files are the least that their specs allow."""

import struct
import sys
from types import SimpleNamespace

import dask.array
import nd2
import numpy as np
import pytest
import zarr

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.io.images import read_stack

CZYX = np.random.default_rng(0).integers(1, 4000, (2, 5, 6, 8), np.uint16)


def write_czi(path):
    def segment(name, body):
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    start, blocks, entries = 32 + 512, b"", b""
    for c, z in np.ndindex(2, 5):
        entry = struct.pack("<2siqii6xi", b"DV", 1, start + len(blocks), 0, 0, 4)
        for axis, first, size in ((b"X", 0, 8), (b"Y", 0, 6), (b"Z", z, 1), (b"C", c, 1)):
            entry += struct.pack("<4siifi", axis, first, size, 0, size)
        pixels = CZYX[c, z].tobytes()
        header = (struct.pack("<iiq", 0, 0, len(pixels)) + entry).ljust(256, b"\0")
        blocks += segment(b"ZISRAWSUBBLOCK", header + pixels)
        entries += entry
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", 10) + entries)
    distances = "".join(
        f'<Distance Id="{axis}"><Value>{metres}</Value></Distance>'
        for axis, metres in zip("XYZ", (5e-7, 5e-7, 2e-6), strict=True)
    )
    xml = f"<ImageDocument><Metadata><Scaling><Items>{distances}</Items></Scaling></Metadata>"
    xml = f"{xml}</ImageDocument>".encode()
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    places = (start + len(blocks), start + len(blocks) + len(directory))
    header = struct.pack("<ii44xqq", 1, 0, *places).ljust(512, b"\0")
    path.write_bytes(segment(b"ZISRAWFILE", header) + blocks + directory + metadata)


def write_lif(path):
    channels = "".join(
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="65535" '
        'NameOfMeasuredQuantity="" Unit="" LUTName="Gray" IsLUTInverted="0" BitInc="0" '
        f'BytesInc="{offset}"/>'
        for offset in (0, 480)
    )
    axes = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{size}" Origin="0" Unit="m" '
        f'Length="{(size - 1) * step}" BytesInc="{stride}" BitInc="0"/>'
        for axis, size, step, stride in ((1, 8, 5e-7, 2), (2, 6, 5e-7, 16), (3, 5, -2e-6, 96))
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="b"><Data>'
        f"<Image><ImageDescription><Channels>{channels}</Channels><Dimensions>{axes}</Dimensions>"
        '</ImageDescription></Image></Data><Memory Size="960" MemoryBlockID="M"/></Element>'
        "</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI2s", 0x70, 16, 0x2A, CZYX.nbytes, 0x2A, 1, b"M")
    path.write_bytes(header + block + CZYX.tobytes())


def write_zarr(path, version=2):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    group.create_array("0", data=CZYX)
    axes = [{"name": "c"}, *({"name": axis, "unit": "nanometer"} for axis in "zyx")]
    scale = [{"type": "scale", "scale": [1, 2000, 500, 500]}]
    datasets = [{"path": "0", "coordinateTransformations": scale}]
    attributes = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    group.attrs.update(attributes if version == 2 else {"ome": attributes})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.czi", write_czi),
        ("a.lif", write_lif),
        ("a.ome.zarr", write_zarr),
        ("a.zarr", lambda path: write_zarr(path, 3)),
    ],
)
def test_pixels_and_calibration_are_read(tmp_path, name, write):
    write(tmp_path / name)
    stack = read_stack(tmp_path / name, channel=2)
    assert np.array_equal(stack.data, CZYX[1])
    assert (stack.z_scale, stack.pixel_size, stack.name) == (4, 0.5, "a")


@pytest.mark.parametrize(("name", "write"), [("a.czi", write_czi), ("a.lif", write_lif)])
def test_a_cut_file_is_refused(tmp_path, name, write):
    path = tmp_path / name
    write(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="truncated"):
        read_stack(path, channel=2)


def test_an_nd2_axis_that_is_not_calibrated_is_not_believed(tmp_path, monkeypatch):
    """The library cannot write ND2, so a stand-in plays the opened file."""
    volume = SimpleNamespace(axesCalibrated=(True, True, True))

    class File:
        sizes = tuple("CZYX")
        shape, dtype = CZYX.shape, CZYX.dtype
        metadata = SimpleNamespace(channels=[SimpleNamespace(volume=volume)])

        def __enter__(self):
            return self

        def __exit__(self, *error):
            pass

        def voxel_size(self):
            return 0.5, 0.5, 1.0

        def to_dask(self):
            return dask.array.from_array(CZYX)

    monkeypatch.setattr(nd2, "ND2File", lambda path: File())
    (tmp_path / "a.nd2").touch()
    stack = read_stack(tmp_path / "a.nd2", channel=2)
    assert np.array_equal(stack.data, CZYX[1]) and stack.z_scale == 2
    volume.axesCalibrated = (True, True, False)
    with pytest.raises(InputError, match="Z scale"):
        read_stack(tmp_path / "a.nd2", channel=2)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "liffile", None)
    write_lif(tmp_path / "a.lif")
    with pytest.raises(InputError, match=r"evoseg-fiji\[formats\]"):
        read_stack(tmp_path / "a.lif")
