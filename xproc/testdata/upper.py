"""A port: answers each frame with its bytes in upper case."""
import struct
import sys

stdin, stdout = sys.stdin.buffer, sys.stdout.buffer
while len(head := stdin.read(4)) == 4:
    frame = stdin.read(struct.unpack(">I", head)[0])
    if frame == b"fail":
        raise ValueError("asked to fail")
    stdout.write(head + frame.upper())
    stdout.flush()
