"""Writes recordings from the format's definition alone, which the packager would not write."""

import hashlib
import struct


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def encode(value):
    """Bytes are a digest, a list is a list, and a tuple is a record."""
    if isinstance(value, int):
        return number(value)
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return sized(value.encode())
    members = b"".join(map(encode, value))
    return number(len(value)) + members if isinstance(value, list) else sized(members)


def sized(data):
    return number(len(data)) + data


def digest(data):
    return hashlib.blake2b(data, digest_size=32).digest()


def block(offset, data):
    return offset, len(data), len(data), 0, 0, digest(data)


def recording(part, entries, blobs, data):
    """A recording of one part, whose blobs all lie in one block that holds `data`."""
    pages, sections = b"", []
    for tag, records in {3: blobs, 4: [block(0, data)], 7: entries}.items():
        page = encode(records)
        listed = block(len(pages), page), len(records), ""
        sections.append((tag, False, sized(encode([listed]))))
        pages += page
    sections.append((1, False, sized(encode(("forged", "", len(pages))))))
    sections.append((6, False, sized(encode([part]))))
    directory = encode(sections)
    header = b"CUBINET\0" + struct.pack("<II", 1, len(directory)) + digest(directory)
    return header + directory + pages + data
