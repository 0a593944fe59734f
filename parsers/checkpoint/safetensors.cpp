// A file is the 8-byte length of a JSON header, that header, and the tensors' bytes with no gaps between them.
#include "parsers/checkpoint/safetensors.h"

#include "parsers/checkpoint/json.h"
#include "parsers/common/files.h"

#include <filesystem>

namespace kiln::parsers::checkpoint {
namespace {

/// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

Tensor tensorOf(JsonObject& entry, Bytes const& elements, std::string const& label) {
    static std::map<std::string, Type> const kTypes{
        {"F32", Type::kFloat32}, {"F16", Type::kFloat16}, {"BF16", Type::kBFloat16}};
    std::string const type = entry.word("dtype");
    Ints const shape = entry.sizes("shape");
    if (!kTypes.contains(type)) {
        return {.shape = shape, .foreignType = type, .hasElements = false};
    }
    try {
        return makeTensor(kTypes.at(type), shape, elements);
    } catch (Error const& error) {
        fail(label, ": ", error.what());
    }
}

Tensors readFile(std::string const& path) {
    Bytes const file = mapFile(path);
    refuseLfsPointer(file.span, path);
    return readSafetensors(file, "'" + path + "'");
}

Tensors readShards(std::string const& folder, std::string const& indexPath) {
    JsonObject places = JsonObject::read(indexPath).object("weight_map");
    std::map<std::string, Tensors> shards;
    Tensors tensors;
    for (std::string const& name : places.keys()) {
        std::string const shard = places.word(name);
        std::string const path = text(folder, "/", shard);
        if (shard.find('/') != std::string::npos) {
            places.refuse(name, "the name of a file in the same folder");
        }
        if (!shards.contains(shard)) {
            if (!std::filesystem::exists(path)) {
                fail("the shard '", shard, "' is missing from '", folder, "'; its index lists it for '", name, "'");
            }
            shards[shard] = readFile(path);
        }
        if (!shards[shard].contains(name)) {
            fail("'", path, "' has no tensor '", name, "', though the index says so");
        }
        tensors[name] = shards[shard].at(name);
    }
    return tensors;
}

} // namespace

Tensors readSafetensors(Bytes const& file, std::string const& label) {
    uint64_t headerBytes = 0;
    if (file.span.size() < sizeof headerBytes) {
        fail(label, " is cut short: it has ", file.span.size(), " bytes");
    }
    std::memcpy(&headerBytes, file.span.data(), sizeof headerBytes);
    if (headerBytes > std::min<uint64_t>(file.span.size() - sizeof headerBytes, kMaxHeaderBytes)) {
        fail(label, " is cut short or no safetensors file: it has ", file.span.size(),
             " bytes, and claims a header of ", headerBytes);
    }
    Span<char> const json(file.span.data() + sizeof headerBytes, headerBytes);
    int64_t const dataBytes = file.span.end() - json.end();
    JsonObject header = JsonObject::parse(json, "the header of " + label);

    std::multimap<Ints, std::string> byOffsets;
    for (std::string const& name : header.keys()) {
        if (name != "__metadata__") {
            byOffsets.emplace(header.object(name).sizes("data_offsets"), name);
        }
    }
    Tensors tensors;
    int64_t end = 0;
    for (auto const& [offsets, name] : byOffsets) {
        JsonObject entry = header.object(name);
        if (offsets.size() != 2 || offsets[0] != end || offsets[1] < end) {
            entry.refuse("data_offsets",
                         text("a start and an end, from ", end, " on, where the tensor before it ends"));
        }
        if (offsets[1] > dataBytes) {
            fail(label, " is cut short: the tensor '", name, "' ends at byte ", offsets[1], " of its data, which has ",
                 dataBytes);
        }
        end = offsets[1];
        tensors[name] = tensorOf(entry, {{json.end() + offsets[0], static_cast<size_t>(end - offsets[0])}, file.owner},
                                 text("the tensor '", name, "' of ", label));
    }
    if (end != dataBytes) {
        fail(label, " is damaged: its header accounts for ", end, " of its ", dataBytes, " bytes of data");
    }
    return tensors;
}

Tensors readWeights(std::string const& folder) {
    std::string const whole = folder + "/model.safetensors";
    if (std::filesystem::exists(whole)) {
        return readFile(whole);
    }
    if (!std::filesystem::exists(whole + ".index.json")) {
        fail("'", folder,
             "' has neither model.safetensors nor model.safetensors.index.json; Kiln reads no other weights");
    }
    return readShards(folder, whole + ".index.json");
}

} // namespace kiln::parsers::checkpoint
