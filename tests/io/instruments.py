"""Small LIF and ND2 files, which no permissive library writes."""

import struct
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np


def lif(path, images):
    """Save uint16 arrays with the axes T, Z, C, Y and X, 0.5 um pixels and 2 um slices."""
    root = Element("LMSDataContainerHeader", Version="2")
    children = SubElement(SubElement(root, "Element", Name="project"), "Children")
    for number, image in enumerate(images):
        element = SubElement(children, "Element", Name=f"Series{number}")
        notes = SubElement(SubElement(SubElement(element, "Data"), "Image"), "ImageDescription")
        channels, dimensions = SubElement(notes, "Channels"), SubElement(notes, "Dimensions")
        for channel in range(image.shape[2]):
            fields = {"DataType": 0, "ChannelTag": 0, "Resolution": 16, "Min": 0, "Max": 65535}
            fields |= {"NameOfMeasuredQuantity": "", "Unit": "", "LUTName": f"LUT{channel}"}
            fields |= {"IsLUTInverted": 0, "BytesInc": channel * image.strides[2], "BitInc": 0}
            SubElement(channels, "ChannelDescription", {k: str(v) for k, v in fields.items()})
        for identity, (axis, step) in enumerate([(4, 5e-7), (3, 5e-7), (1, 2e-6), (0, 30)], 1):
            fields = {"DimID": identity, "NumberOfElements": image.shape[axis], "Origin": 0}
            fields |= {"Length": step * (image.shape[axis] - 1), "Unit": "m" if axis else "s"}
            fields |= {"BytesInc": image.strides[axis], "BitInc": 0}
            SubElement(dimensions, "DimensionDescription", {k: str(v) for k, v in fields.items()})
        SubElement(element, "Memory", Size=str(image.nbytes), MemoryBlockID=f"MemBlock_{number}")
    text = tostring(root, "unicode")
    with path.open("wb") as file:
        file.write(struct.pack("<IIBI", 0x70, 2 * len(text) + 5, 0x2A, len(text)))
        file.write(text.encode("utf-16-le"))
        for number, image in enumerate(images):
            name = f"MemBlock_{number}"
            file.write(struct.pack("<IIBQBI", 0x70, 0, 0x2A, image.nbytes, 0x2A, len(name)))
            file.write(name.encode("utf-16-le") + image.tobytes())
    return path


def nd2(path, film):
    """Save a uint16 array with the axes T, P, Z, C, Y and X, 0.5 um pixels and 2 um slices."""
    times, positions, depth, channels, height, width = film.shape
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": 2 * width * channels}
    attributes |= {"uiComp": channels, "uiBpcInMemory": 16, "uiBpcSignificant": 16}
    attributes |= {"uiSequenceCount": times * positions * depth}
    stack = {"uiCount": depth, "dZStep": 2.0, "dZLow": 0.0, "dZHigh": 2.0 * depth - 2, "iType": 2}
    point = {"dPosX": 0.0, "dPosY": 0.0, "dPosZ": 0.0, "dPFSOffset": 0.0}
    points = {"uiCount": positions, "Points": {f"p{n}": point for n in range(positions)}}
    clock = {"uiCount": times, "dPeriod": 30000.0, "dStart": 0.0, "dDuration": 0.0}
    clock |= dict.fromkeys(["dAvgPeriodDiff", "dMaxPeriodDiff", "dMinPeriodDiff"], 0.0)
    experiment = {}
    for kind, loop in [(4, stack), (2, points), (1, clock)]:
        inner = {"ppNextLevelEx": {"next": experiment}} if experiment else {}
        experiment = {"eType": kind, "uLoopPars": loop, **inner}
    dye = {"uiCompCount": 1, "pFluorescentProbe": {"m_sName": "dye"}}
    planes = {f"a{n}": {"sDescription": f"dye {n}", **dye} for n in range(channels)}
    picture = {"dCalibration": 0.5, "bCalibrated": True, "dAspect": 1.0}
    picture |= {"sPicturePlanes": {"uiCount": channels, "sPlaneNew": planes}}
    chunks = {
        "ImageAttributes!": _variant(attributes),
        "ImageMetadata!": _variant(experiment),
        "ImageMetadataSeq|0!": _variant(picture),
    }
    for number, frame in enumerate(np.moveaxis(film, 3, -1).reshape(-1, height, width, channels)):
        chunks[f"ImageDataSeq|{number}!"] = bytes(8) + frame.tobytes()
    end, index = b"ND2 CHUNK MAP SIGNATURE 0000001!", b""
    with path.open("wb") as file:
        file.write(_chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver2.1".ljust(64, b"\0")))
        for name, content in chunks.items():
            index += name.encode() + struct.pack("<QQ", file.tell(), len(content))
            file.write(_chunk(name.encode().ljust(4072, b"\0"), content))
        index += end + struct.pack("<Q", file.tell())
        file.write(_chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index))
    return path


def _chunk(name, content):
    return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(content)) + name + content


def _variant(fields):
    def add(parent, name, value):
        if isinstance(value, dict):
            node = SubElement(parent, name, runtype="CLxListVariant")
            for key, inner in value.items():
                add(node, key, inner)
        else:
            kind = {bool: "bool", int: "lx_int32", float: "double", str: "CLxStringW"}[type(value)]
            SubElement(parent, name, runtype=kind, value=str(value).replace("True", "true"))

    add(root := Element("variant", version="1.0"), "no_name", fields)
    return b'<?xml version="1.0" encoding="UTF-8"?>' + tostring(root)
