"""Runs the kernel from its installed wheel:

cubinet build manifest.json -o saxpy.cubinet
pip install "$(cubinet-wheel saxpy.cubinet -o dist)"
python saxpy.py
"""

import cubinet
import torch

kernel = cubinet.KernelSet(name="saxpy").find("saxpy", {"items": 4})
x, y = torch.randn(2, 100_000, device="cuda")
expected = y + 3 * x

blocks = -(-len(x) // kernel.constant("tile"))
kernel.launch(blocks, kernel.constant("threads"), 3, x, y, len(x))
torch.testing.assert_close(y, expected)
print(f"{kernel.target} from {kernel.archive} is right")
