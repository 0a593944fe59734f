"""The command lines behind the figures of docs/performance.md."""

# Random weights make the errors of 8 bits large. This is the limit that `kiln verify` has for them.
EIGHT_BIT_TOLERANCES = " ".join(
    f"--tolerance {case}=0.2" for case in ("resnet50:32:int8", "bert-base:32:fp8", "vit-b16:32:fp8")
)

SECTIONS = {
    "networks": "gpu resnet50:1 resnet50:32 bert-base:1 bert-base:32 vit-b16:1 vit-b16:32 mobilenetv3:32"
    f" convnext-tiny:32 gpt2:1 resnet50:32:int8 bert-base:32:fp8 vit-b16:32:fp8 {EIGHT_BIT_TOLERANCES}",
    "variants": "gpu resnet50:1:no-cudnn resnet50:32:no-cudnn resnet50:1:ranged resnet50:32:ranged bert-base:1:ranged"
    " bert-base:32:ranged resnet50:32:fp32 bert-base:32:fp32 resnet50:32:tf32 bert-base:32:tf32",
    "zoo": "zoo --jobs 3",
    "int8": "gpu resnet50-bytes:512:int8 efficientnet-b0:32:int8 --jobs 1 --tolerance 0.25",
    "costs": "costs bert-base:32 resnet50:32 vit-b16:32",
    "card": "card",
    "shapes": "shapes bert-base resnet50 llama-1b-step",
    "attention": "attention",
    "generation": "generation llama-1b:1 llama-8b:1 llama-8b:32 llama-8b:1:fp8 llama-8b:1:int4",
    "cpu": "cpu resnet50:1 minilm:1 mobilenetv3:1 efficientnet-b0:1 detector:1 --openvino --seconds 2",
    "cpu-shapes": "shapes minilm",
    "cpu-generation": "cpu-generation HuggingFaceTB/SmolLM2-135M-Instruct",
}
