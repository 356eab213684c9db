"""The models and the inputs that `record.py` gives to transformers, and the tests give to einloom."""

from pathlib import Path

HERE = Path(__file__).parent
EXPECTED = HERE / "expected.json"
TEXT = HERE / "weaving.txt"

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RESNET = "microsoft/resnet-50"
VIT = "google/vit-base-patch16-224"

PROMPT = "The history of the printing press begins"
QUESTIONS = ["What is a loom?", "Say that in French."]
SENTENCES = ["A loom weaves cloth from many threads at once.", "Ça va très bien, 谢谢!", "Rain"]
REPLY_TOKENS = 24
WINDOW = 512


def write_image(folder: Path) -> Path:
    """A check of coloured threads, wider than it is high."""
    height, width = 300, 410
    cells = ((x, y) for y in range(height) for x in range(width))
    pixels = bytes(value for x, y in cells for value in (x // 9 % 2 * 200, y // 13 % 3 * 120, (x * y) // 64 % 256))
    path = folder / "check.ppm"
    path.write_bytes(f"P6 {width} {height} 255\n".encode() + pixels)
    return path
