#include "tools/lib/driver/building/checkpoint.h"

#include "parsers/checkpoints.h"

#include <algorithm>
#include <filesystem>

namespace kiln::driver {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kStepTokens = 2048;
constexpr int64_t kStepSequences = 256;
constexpr int64_t kUsualPages = 64;
/// Half of the limit for a tensor.
constexpr int64_t kMostCacheBytes = int64_t{1} << 39;
/// Their slots are still int32.
constexpr int64_t kMostCachePages = 1 << 24;

Type cacheTypeFor(Workbench const& bench) {
    std::string const precision = bench.setting("precision");
    Type const reduced = precision == "bf16" ? Type::kBFloat16 : precision == "fp16" ? Type::kFloat16 : Type::kFloat32;
    return reduced != Type::kFloat32 && bench.host().device().computesIn(reduced) ? reduced : Type::kFloat32;
}

} // namespace

bool isCheckpoint(std::string const& path) {
    std::error_code absent;
    return fs::is_directory(path, absent);
}

ParsedModel parseCheckpoint(Workbench const& bench, Model const& model) {
    if (!model.outputs.empty() || !model.keptInFp32.empty() || !model.weightsPath.empty()) {
        fail("'output', 'keep-fp32' and 'weights' do not apply to a folder such as '", model.path, "'");
    }
    if (std::string const precision = bench.setting("precision"); precision == "int8" || precision == "fp8") {
        fail("the precision of a language model is fp32, tf32, fp16 or bf16; for 8-bit weights, give "
             "--quantize-weights ",
             precision);
    }
    ParsedModel parsed{bench.host().createGraph()};
    Checked checked;
    checked(kilnParseCheckpoint(model.path.c_str(), cacheTypeFor(bench), parsed.graph.get(), &checked));
    return parsed;
}

StatedProfile generatorProfile(std::string const& folder, VGraph const& graph) {
    Span<ValueInfo const*> const inputs = graph.inputs();
    Value const cache = *std::ranges::find_if(inputs, [](Value input) { return input.name() == "cache.0"; });
    auto const cacheOf = [&](int64_t pages) {
        Shape shape = cache.shape();
        shape[0] = pages;
        return toInts(shape);
    };
    Checked checked;
    int64_t const context = checked(kilnParseContextLength(folder.c_str(), &checked));
    int64_t const width = toInt(ceilDiv(context, cache.dim(3)));
    int64_t const pageBytes = toInt(volume(cache.shape(), 1)) * static_cast<int64_t>(sizeOf(cache.type()));
    int64_t const mostPages = std::clamp(kMostCacheBytes / pageBytes, kUsualPages, kMostCachePages);
    StatedProfile profile;
    profile.shapes.insert({{"tokens", {{1}, {1}, {kStepTokens}}},
                           {"pages", {{1, 1}, {1, std::min(kUsualPages, width)}, {kStepSequences, width}}},
                           {"cache.0", {cacheOf(1), cacheOf(kUsualPages), cacheOf(mostPages)}}});
    return profile;
}

Strings filesOfCheckpoint(std::string const& folder) {
    Strings files;
    std::error_code absent;
    if (fs::exists(fs::path(folder) / "config.json", absent)) {
        for (fs::directory_entry const& entry : fs::directory_iterator(folder, absent)) {
            fs::path const& file = entry.path();
            if (file.extension() == ".json" || file.extension() == ".safetensors") {
                files.push_back(file);
            }
        }
    }
    return files;
}

} // namespace kiln::driver
