#include "core/api/runtime/loaded.h"

#include <algorithm>
#include <utility>

namespace kiln::api {
namespace {

std::string describeFormat(TensorFormat format, std::string const& type) {
    FormatTraits const& traits = traitsOf(format);
    if (format == TensorFormat::kLINEAR) {
        return text("Row major linear ", type, " format");
    }
    return text(traits.channelsLast ? "Channel major " : "Row major ", type, " format with channels in vectors of ",
                traits.vector, " (", traits.name, ")");
}

} // namespace

LoadedEngine::LoadedEngine(Loader loader, Span<char> plan)
    : mLoader(std::move(loader)), mMemory(mLoader.allocator), mCore(load(plan)), mNotes(readNotes(mCore->notes())) {
    if (mNotes.tensors.empty()) {
        for (size_t index = 0; index < mCore->bindingCount(); ++index) {
            mNotes.tensors.push_back({mCore->binding(index, 0)->name});
        }
    }
    for (TensorNote const& note : mNotes.tensors) {
        mTensors.push_back(describe(note));
    }
    for (std::string const& name : mNotes.debugTensors) {
        mDebugTensors.emplace_back(describe({debugOutputName(name)})).name = name;
    }
}

Owned<VEngine> LoadedEngine::load(Span<char> plan) {
    Settings settings = mLoader.settings;
    if (mLoader.threads > 0) {
        settings["threads"] = text(mLoader.threads);
    }
    return session().host().load(plan, settings, memory());
}

void LoadedEngine::replace(Span<char> plan) {
    mCore = load(plan);
    // The rest of the notes is unchanged, and the program may hold pointers into it.
    mNotes.sourceGraph = readNotes(mCore->notes()).sourceGraph;
    mNotes.missing.clear();
    ++mGeneration;
}

std::shared_ptr<void> LoadedEngine::allocate(size_t bytes) {
    VMemory* const own = memory();
    VDevice* const device = mCore->device();
    bytes = std::max<size_t>(bytes, 1);
    Checked checked;
    return {checked(own != nullptr ? own->allocate(bytes, checked) : device->allocate(bytes, checked)),
            [=](void* block) { own != nullptr ? own->free(block) : device->free(block); }};
}

size_t LoadedEngine::bindingNamed(std::string const& name) const {
    // Outside the API an output may have the name of an input, so each binding is only taken once.
    for (size_t index = 0; index < mCore->bindingCount(); ++index) {
        if (mCore->binding(index, 0)->name == name && std::ranges::count(mTensors, index, &IOTensor::binding) == 0) {
            return index;
        }
    }
    fail("the plan's notes name '", name, "', which is none of its inputs and outputs");
}

IOTensor LoadedEngine::describe(TensorNote const& note) const {
    IOTensor tensor{note};
    if (!kIsVersion10) {
        // 8.6 has neither coded type, and shows the bytes.
        tensor.halvedAxis = -1;
    }
    tensor.binding = SIZE_MAX;
    tensor.type = note.shapeOutputType;
    for (int64_t element = 0; note.isShapeOutput && element < toInt(volume(toShape(note.shapeOutputLengths)));
         ++element) {
        tensor.elementBindings.push_back(bindingNamed(elementOutputName(note.name, element)));
    }
    if (note.isBound) {
        tensor.binding = bindingNamed(note.name);
        BindingInfo const& info = *mCore->binding(tensor.binding, 0);
        tensor.type = info.type;
        tensor.isInput = info.isInput;
        tensor.isShapeInput = info.isShapeInput;
        if (toType(toDataType(info.type)) != info.type) {
            fail("'", note.name, "' is ", info.type, ", for which this API has no DataType");
        }
    }
    tensor.formatDescription = describeFormat(note.format, nameOf(tensor.type, tensor.coding));
    for (size_t profile = 0; profile < profileCount(); ++profile) {
        ProfiledTensor& made = tensor.profiles.emplace_back();
        made.bindingName = profile == 0 ? note.name : text(note.name, " [profile ", profile, "]");
        BindingInfo const* const info = mCore->binding(tensor.binding, profile);
        made.lengths = info != nullptr ? shownLengths(tensor, info->shape) : note.shapeOutputLengths;
        for (size_t select = 0; tensor.isInput && select < made.range.size(); ++select) {
            Span<int64_t> const numbers = std::array{info->min, info->opt, info->max}[select];
            made.range[select] = tensor.isShapeInput ? made.lengths : shownLengths(tensor, numbers);
            made.shapeValues[select].assign(numbers.begin(), numbers.end());
            if (std::ranges::all_of(numbers, std::in_range<int32_t, int64_t>)) {
                made.narrowValues[select] = toInt32s(numbers);
            }
        }
    }
    return tensor;
}

size_t LoadedEngine::indexOf(char const* name) const {
    std::string_view const wanted = required(name, "the tensor's name");
    auto const found = std::ranges::find(mTensors, wanted, &IOTensor::name);
    if (found == mTensors.end()) {
        fail("the engine has no input or output named '", name, "'");
    }
    return found - mTensors.begin();
}

std::pair<size_t, size_t> LoadedEngine::locate(int32_t binding) const {
    size_t const index = checkedIndex(binding, mTensors.size() * profileCount(), "binding");
    return {index % mTensors.size(), index / mTensors.size()};
}

Ints LoadedEngine::shownLengths(IOTensor const& tensor, Span<int64_t> shape) const {
    Ints lengths = unpackedLengths(tensor.format, shape, tensor.channels);
    if (tensor.halvedAxis >= 0) {
        int64_t& pairs = lengths.at(tensor.halvedAxis);
        pairs = pairs < 0 ? pairs : std::min(pairs, INT64_MAX / 2) * 2;
    }
    lengths.erase(lengths.begin(), lengths.begin() + static_cast<ptrdiff_t>(std::min(batchAxes(), lengths.size())));
    return lengths;
}

} // namespace kiln::api
