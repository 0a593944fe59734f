#include "tools/lib/driver/tensor_files/inputs.h"

#include "tools/lib/driver/files.h"
#include "tools/lib/driver/tensor_files/numpy.h"

#include <kiln/abi/parser.h>

#include <algorithm>

namespace kiln::driver {
namespace {

std::string namesOf(InputSpecs const& specs) {
    Strings names;
    for (InputSpec const& spec : specs) {
        names.push_back(text("'", spec.name, "'"));
    }
    return names.empty() ? "none" : join(names, ", ");
}

std::string onlyInputName(InputSpecs const& specs, std::string const& path) {
    if (specs.size() != 1) {
        fail("'", path, "' does not say which input it is for; the model's inputs are ", namesOf(specs));
    }
    return specs[0].name;
}

Array decodeTensorProto(std::string const& path, std::string const& file) {
    struct Sink final : VTensorSink {
        void take(char const* /*name*/, Type type, Span<int64_t> shape, void const* elements) noexcept override {
            guard(failure, [&] { return array = Array::copyOf(type, {shape.begin(), shape.end()}, elements), true; });
        }
        Array array;
        Checked failure;
    } sink;
    ModelSource const source{path.c_str(), file};
    ModelFormat const format = extensionOf(path) == ".binaryproto" ? ModelFormat::kCaffe : ModelFormat::kOnnx;
    sink.failure(kilnParseTensor(format, &source, &sink, &sink.failure));
    return std::move(sink.array);
}

/// Protobuf has no signature, so it alone goes by the file's name.
bool hasProtobufName(std::string const& path) {
    return extensionOf(path) == ".pb" || extensionOf(path) == ".binaryproto";
}

/// `specs` is called outside of about(), as a fault of the model is none of this file.
void readSingle(std::string const& entry, InputFiles const& files, std::function<InputSpecs()> const& specs,
                Arrays& arrays) {
    size_t const equals = fileExists(entry) ? std::string::npos : entry.find('=');
    bool const isNamed = equals != std::string::npos;
    std::string const path = isNamed ? entry.substr(equals + 1) : entry;
    std::string const file = readFile(path);
    bool const isPicture = !isNpy(file) && !hasProtobufName(path) && isImage(file);
    InputSpecs const known = isNamed && !isPicture ? InputSpecs() : specs();
    std::string const name = isNamed ? entry.substr(0, equals) : onlyInputName(known, path);
    Array array = about(text("'", path, "'"), [&] {
        if (isPicture) {
            InputSpec const& spec = findInput(known, name);
            return decodeImage(file, spec.type, spec.shape, files.imageFormat());
        }
        if (!isNpy(file) && !hasProtobufName(path)) {
            fail(isNpz(file) ? "it is an archive; give a .npz file with --inputs"
                             : "it is no .npy file, .pb tensor or picture (JPEG, PNG, BMP, GIF, PNM)");
        }
        return isNpy(file) ? decodeNpy(file) : decodeTensorProto(path, file);
    });
    if (!arrays.emplace(name, std::move(array)).second) {
        fail("input '", name, "' is given twice");
    }
}

/// A model may not parse before it has its inputs. What it lacks is reported then.
InputSpecs specsIfKnown(std::function<InputSpecs()> const& specs) try { return specs(); } catch (Error const&) {
    return {};
}

bool hasInput(InputSpecs const& specs, std::string const& name) {
    return std::ranges::count(specs, name, &InputSpec::name) > 0;
}

/// `arrays` has the single inputs.
void readArchive(InputFiles const& files, std::function<InputSpecs()> const& specs, Arrays& arrays) {
    std::string const& path = files.archive;
    std::string const file = readFile(path);
    if (!isNpz(file)) {
        fail("'", path, "' is no .npz file; give a single tensor or picture with --input NAME=FILE");
    }
    NpzContents contents = about(text("'", path, "'"), [&] { return decodeNpz(file); });
    InputSpecs const known = contents.unreadable.empty() && arrays.empty() ? InputSpecs() : specsIfKnown(specs);
    for (auto const& single : arrays) {
        // With a misspelt name, the archive's array would run in its place.
        if (!known.empty() && !contents.arrays.contains(single.first)) {
            findInput(known, single.first);
        }
    }
    for (auto const& [name, reason] : contents.unreadable) {
        if (hasInput(known, name) && !arrays.contains(name)) {
            fail("'", path, "': ", reason);
        }
        files.warn(text("'", path, "': ", reason, ". It is ignored"));
    }
    if (isUnnamed(contents.arrays)) {
        arrays.try_emplace(onlyInputName(specs(), path), std::move(contents.arrays.begin()->second));
    } else {
        arrays.merge(contents.arrays);
    }
}

void readNumbers(Environment const& environment, char const* key, std::vector<double>& numbers) {
    Strings const stated = split(environment.setting(key), ",\n");
    numbers.resize(stated.empty() ? numbers.size() : stated.size());
    for (size_t index = 0; index < stated.size(); ++index) {
        std::string number = stated[index];
        std::erase(number, ' ');
        numbers[index] = about(key, [&] { return parseNumber<double>(number); });
    }
}

} // namespace

InputSpecs inputsOf(VGraph const& graph) {
    InputSpecs specs;
    for (Value const input : graph.inputs()) {
        specs.push_back({input.name(), input.type(), {}});
        for (Dim const dim : input.shape()) {
            specs.back().shape.push_back(dim.isConstant() ? dim.value : -1);
        }
    }
    return specs;
}

InputSpecs inputsOf(VEngine const& engine) {
    InputSpecs specs;
    for (size_t index = 0; index < engine.bindingCount() && engine.binding(index, 0)->isInput; ++index) {
        BindingInfo const& input = *engine.binding(index, 0);
        specs.push_back({input.name, input.type, {input.shape.begin(), input.shape.end()}});
    }
    return specs;
}

InputSpec const& findInput(InputSpecs const& specs, std::string const& name) {
    auto const found = std::ranges::find(specs, name, &InputSpec::name);
    if (found == specs.end()) {
        fail("the model has no input '", name, "'; its inputs are ", namesOf(specs));
    }
    return *found;
}

void requireInputs(InputSpecs const& specs, Arrays const& given) {
    InputSpecs missing = specs;
    std::erase_if(missing, [&](InputSpec const& spec) { return given.contains(spec.name); });
    if (!missing.empty()) {
        fail("no value for the input", missing.size() > 1 ? "s " : " ", namesOf(missing),
             "; give --inputs FILE.npz with these keys, or --input NAME=FILE");
    }
}

Array forInput(std::string const& name, Array array, Type type) {
    return about(text("input '", name, "'"), [&] { return convert(std::move(array), type); });
}

ImageFormat imageFormatFromSettings(Environment const& environment) {
    ImageFormat format;
    format.scale = environment.number("image-scale", format.scale);
    readNumbers(environment, "image-mean", format.mean);
    readNumbers(environment, "image-std", format.deviation);
    if (std::ranges::count(format.deviation, 0) > 0) {
        fail("image-std must not be 0");
    }
    std::string const order = environment.setting("image-order");
    if (!order.empty() && order != "rgb" && order != "bgr") {
        fail("image-order is rgb or bgr, not '", order, "'");
    }
    format.isBgr = order == "bgr";
    format.resize = environment.integer("image-resize", 0, 0, UINT16_MAX);
    format.crop = environment.integer("image-crop", 0, 0, UINT16_MAX);
    return format;
}

Arrays readInputs(InputFiles const& files, std::function<InputSpecs()> const& specs) {
    Arrays arrays;
    for (std::string const& entry : files.singles) {
        readSingle(entry, files, specs, arrays);
    }
    if (!files.archive.empty()) {
        readArchive(files, specs, arrays);
    }
    return arrays;
}

} // namespace kiln::driver
