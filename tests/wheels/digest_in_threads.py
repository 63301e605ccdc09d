"""Digest a wheel whose small members are opened while other threads read its large ones.

Prints how often a thread moved the shared file between another thread's reads of one header.
"""

import io
import sys
import threading
import time
import zipfile
from itertools import pairwise

from bot.wheels.digest import wheel_digest


class SlowFile(io.BytesIO):
    """Logs each read, and takes long enough over it for the other threads to queue up."""

    reads = []

    def read(self, size=-1):
        time.sleep(1e-5)
        data = super().read(size)
        self.reads.append((threading.get_ident(), data.startswith(b"PK\x03\x04")))
        return data


with zipfile.ZipFile(file := SlowFile(), "w") as archive:
    for number in range(400):
        member = zipfile.ZipInfo(f"ext/{number}")
        member.extra = b"\xfe\xca\0\0"  # zipfile skips an extra field by a relative seek.
        archive.writestr(member, bytes(8 << 20 if number < 4 else 10))

sys.setswitchinterval(1e-6)
wheel_digest("ext-1-py3-none-any.whl", file)
after_header = [(one, other) for (one, is_header), (other, _) in pairwise(file.reads) if is_header]
interrupted = sum(one != other for one, other in after_header)
print(f"{interrupted} of {len(after_header)} headers were interrupted")
