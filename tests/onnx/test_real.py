"""Files from the Hub, and small exports by both of PyTorch's exporters, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
import torch
from transformers import BertConfig, BertModel

import onnx_models
from building import assert_agree

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(("name", "tolerance"), [("minilm", 1e-5), ("minilm.quantized", 1e-2), ("piper", 1e-3)])
def test_a_file_from_the_hub(name, tolerance, tmp_path):
    """A byte that rounds the other way spreads through MiniLM, and Piper's samples follow phases."""
    onnx_models.gather(name, tmp_path)
    assert_agree(onnx.load(tmp_path / f"{name}.onnx"), onnx_models.MODELS[name].feed(length=12), tolerance)


class Reader(torch.nn.Module):
    """Convolution, attention and recurrence, over a batch of any size and length."""

    def __init__(self):
        super().__init__()
        sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
        self.encoder = BertModel(BertConfig(num_hidden_layers=1, **sizes), add_pooling_layer=False)
        self.filters = torch.nn.Conv1d(16, 8, 3, padding=1)
        self.recurrent = torch.nn.GRU(8, 4, batch_first=True)

    def forward(self, ids, mask):
        encoded = self.encoder(ids, attention_mask=mask).last_hidden_state
        return self.recurrent(self.filters(encoded.transpose(1, 2)).relu().transpose(1, 2))[0]


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_export_runs_at_other_shapes(dynamo, tmp_path):
    def feed(batch, length):
        ids = np.random.default_rng(0).integers(50, size=(batch, length))
        return {"ids": ids, "mask": (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)}

    torch.manual_seed(0)
    axes = {name: {0: "batch", 1: "length"} for name in ("ids", "mask")}
    shapes = {"dynamic_shapes" if dynamo else "dynamic_axes": axes}
    example = tuple(map(torch.tensor, feed(2, 5).values()))
    torch.onnx.export(Reader().eval(), example, tmp_path / "m.onnx", input_names=list(axes), dynamo=dynamo, **shapes)
    for batch, length in [(1, 3), (3, 9)]:
        assert_agree(onnx.load(tmp_path / "m.onnx"), feed(batch, length))
