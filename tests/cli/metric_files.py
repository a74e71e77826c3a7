"""Writes TensorBoard's event files and W&B's run files."""

import json
import struct
import zlib

START = 1_800_000_000


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def checked(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def event_file(scalars, opened=0, tensors=False):
    """From (seconds, step, tag, value). Text is written as a tensor of strings."""
    events = [field(1, float(START + opened)) + field(3, b"brain.Event:2")]
    for seconds, step, tag, value in sorted(scalars, key=lambda scalar: scalar[0]):
        if isinstance(value, str):
            content = field(8, field(1, 7) + field(8, value.encode()))
        elif tensors:
            content = field(8, field(1, 1) + field(4, struct.pack("<f", value)))
        else:
            content = b"\x15" + struct.pack("<f", value)
        summary = field(1, field(1, tag.encode()) + content)
        events.append(field(1, float(START + seconds)) + field(2, step) + field(5, summary))
    return b"".join(checked(struct.pack("<Q", len(event))) + checked(event) for event in events)


def wandb_file(rows, output=b""):
    """From history rows, after some console output."""
    records = [field(13, field(3, output))]
    for row in rows:
        items = (field(2, key.encode()) + field(16, json.dumps(value).encode()) for key, value in row.items())
        records.append(field(2, b"".join(field(1, item) for item in items)))
    data = b":W&B\xe1\xbe\0"
    for record in records:
        rest, first = record, True
        while rest:
            if -len(data) % 32768 < 7:
                data += bytes(-len(data) % 32768)
            room = 32768 - len(data) % 32768 - 7
            chunk, rest = rest[:room], rest[room:]
            kind = bytes([(2 if first else 3) if rest else (1 if first else 4)])
            data += struct.pack("<IH", zlib.crc32(kind + chunk), len(chunk)) + kind + chunk
            first = False
    return data
