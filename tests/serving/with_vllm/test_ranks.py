"""Ranks that exchange tokens or experts decide alike. These are two real processes."""

import subprocess
import sys

RANK = """
import sys, types, torch
from cubinet._integrations.serving import comparison, decisions, takeover

store, rank = sys.argv[1], int(sys.argv[2])
torch.distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)

def plan(layer, model):
    decisions.decline_if(rank == 1 and layer is model[0], "it differs")
    return comparison.Plan("", "", lambda layer: None, None, None)

model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.ReLU())
layers = types.SimpleNamespace(kind_of=lambda module: module is not model and "expert", plan=plan)
print(takeover.take_layers(model, [layers], None, peers=torch.distributed.group.WORLD))
"""


def test_a_layer_that_one_rank_leaves_is_left_by_all(monkeypatch, tmp_path):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = sys.executable, "-c", RANK, tmp_path / "store"
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, text=True) for rank in "01"]
    assert [rank.communicate(timeout=300)[0].splitlines()[-1] for rank in ranks] == [
        "cubinet: took 1 expert layer; left 1 expert layer (on another rank, it differs)",
        "cubinet: took 1 expert layer; left 1 expert layer (it differs)",
    ]
