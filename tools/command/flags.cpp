#include "tools/command/flags.h"

#include "tools/lib/driver/building/stated_shapes.h"

namespace kiln::command {
namespace {

void checkShape(Flag const& /*flag*/, std::string const& value) { driver::checkEntry(value, true); }
void checkValues(Flag const& /*flag*/, std::string const& value) { driver::checkEntry(value, false); }

void checkSetting(Flag const& flag, std::string const& value) {
    if (value.find('=') == std::string::npos || value[0] == '=') {
        fail("'", value, "' is not ", flag.placeholder);
    }
}

void checkTensorName(Flag const& /*flag*/, std::string const& value) {
    if (value.ends_with(".npz")) {
        fail("it names a tensor of the model; to save the results, give --outputs ", value);
    }
}

constexpr bool kList = true;

} // namespace

Flags const& allFlags() {
    static Flags const flags = {
        {.group = kSaveFlags, .name = "plan", .placeholder = "FILE", .help = "the plan to write", .letter = 'o'},
        {kOutputFlags, "outputs", "FILE.npz", "write the outputs there, keyed by tensor name"},

        {kBenchFlags, "profile", nullptr, "also time each step"},
        {kBenchFlags, "html", "FILE", "write a report: the graph, each step's time and tactics, the arena"},
        {kBenchFlags, "runs", "N", "time exactly N inferences", nullptr, checkAtLeast<int64_t, 1>},
        {kBenchFlags, "seconds", "S", "time for S seconds, and at least 10 inferences (default: 1)", nullptr,
         checkAtLeast<double, 0>},
        {kBenchFlags, "warmup", "N", "untimed inferences first (default: 10)", nullptr, checkAtLeast<int64_t, 0>},
        {kVerifyFlags, "plan", "FILE", "check this plan against the model, instead of building one"},
        {kVerifyFlags, "tolerance", "ERROR", "the relative L2 error to allow (default: by precision)", nullptr,
         checkAtLeast<double, 0>},
        {kNewPluginFlags, "kind", "layer|calibrator|backend", "(default: layer)", nullptr, checkChoice},
        {kJsonFlags, "json", nullptr, "print JSON"},

        {kInputFlags, "inputs", "FILE.npz", "the inputs, keyed by tensor name"},
        {kInputFlags, "input", "[NAME=]FILE", "one input: .npy, .pb or a picture; repeatable", nullptr, nullptr, kList},
        {kImageFlags, "image-scale", "S", "the value of a white pixel (default: 1)", "image-scale",
         checkAtLeast<double, 0>},
        {kImageFlags, "image-mean", "M[,M,M]", "subtracted from the scaled pixels", "image-mean"},
        {kImageFlags, "image-std", "D[,D,D]", "what they are then divided by", "image-std"},
        {kImageFlags, "image-order", "rgb|bgr", "the model's channel order (default: rgb)", "image-order", checkChoice},
        {kImageFlags, "image-resize", "N", "first scale the shorter side to N pixels", "image-resize",
         checkAtLeast<int, 1>},
        {kImageFlags, "image-crop", "N", "then cut out the central N x N pixels", "image-crop", checkAtLeast<int, 1>},

        {kShapeFlags, "shape", "NAME=SHAPE",
         "limit an input to 1x3x224x224 or MIN:OPT:MAX, where a length may be 'any'; repeatable. End it with @LABEL "
         "for one of several profiles",
         "shape", checkShape, kList},
        {kBuildFlags, "values", "NAME=VALUES", "likewise the elements of an input that decides shapes", "values",
         checkValues, kList},
        {kBuildFlags, "precision", "fp32|tf32|fp16|bf16|int8|fp8", "(default: fp32)", "precision", checkChoice},
        {kBuildFlags, "quantize-weights", "int8|fp8|int4", "store the weights of matrix products so; data is optional",
         "quantize.weights", checkChoice},
        {kBuildFlags, "calibration-data", "FILE|FOLDER", "samples for int8 and fp8: .npz, .npy or pictures",
         "calibration.data"},
        {kBuildFlags, "calibrator", "NAME", "how ranges are chosen: see 'kiln plugins' (default: mse)",
         "calibration.algorithm"},
        {kBuildFlags, "calibration-cache", "FILE", "take the ranges from FILE, or write them there",
         "calibration.cache"},
        {kBuildFlags, "max-error", "E", "keep layers wider until 8 or 16 bits add at most this relative error",
         "max-error", checkAtLeast<double, 0>},
        {kBuildFlags, "keep-fp32", "TENSOR", "keep it in FP32 at any precision; repeatable", "keep-fp32", nullptr,
         kList},
        {kBuildFlags, "effort", "0|1|2|3", "0 estimates tactics; higher times more of them (default: 1)", "effort",
         checkChoice},
        {kBuildFlags, "timing-cache", "FILE", "reuse the timings in FILE, and add new ones", "timing-cache"},
        {kModelFlags, "weights", "FILE", "the .caffemodel of a Caffe model", "weights"},
        {kModelFlags, "output", "TENSOR", "give it instead of the model's outputs; repeatable", "output",
         checkTensorName, kList},

        {kDeviceFlags, "backend", "NAME", "cpu, cuda or a plugin's (default: cuda if there is a GPU)", "backend"},
        {kDeviceFlags, "threads", "N", "CPU threads (default: one for each core)", "threads", checkAtLeast<int, 1>},

        {kCommonFlags, "plugin-dir", "DIR", "look for plugins there first; repeatable", "plugin-dirs", nullptr, kList},
        {kCommonFlags, "config", "kiln.toml", "read settings from it; a flag wins", "config"},
        {kCommonFlags, "set", "KEY=VALUE", "any setting; repeat a key to make a list", nullptr, checkSetting, kList},
        {.group = kCommonFlags, .name = "verbose", .placeholder = nullptr, .help = "log each decision", .letter = 'v'},
        {.group = kCommonFlags, .name = "help", .placeholder = nullptr, .help = "show this text", .letter = 'h'},
    };
    return flags;
}

} // namespace kiln::command
