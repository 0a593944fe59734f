#include "parsers/common/files.h"

#include <boost/locale/encoding_utf.hpp>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace kiln::parsers {

namespace {

using namespace std::string_view_literals;

struct Impostor {
    size_t offset;
    std::string_view magic;
    /// Must also be near the start.
    std::string_view mark;
    char const* description;
};

constexpr size_t kSniffedBytes = 1 << 16;
constexpr char const* kEngine =
    "a TensorRT engine, which only TensorRT can load; give the model that it was built from";
constexpr char const* kCheckpoint = "a PyTorch checkpoint; export the model with torch.onnx.export";
constexpr char const* kWebPage = "a web page; download the raw file instead";

constexpr Impostor kImpostors[] = {
    {0, "KILN", "", "a plan, not a model; load it instead of building it"},
    {0, "ptrt", "", kEngine},
    {0, "ftrt", "", kEngine},
    // Some tools put JSON of their own in front.
    {2, "\0\0{"sv, "}ptrt", kEngine},
    {2, "\0\0{"sv, "}ftrt", kEngine},
    {0, "PK\3\4", "data.pkl", kCheckpoint},
    {0, "\x80\2\x8a\x0a\x6c\xfc\x9c", "", kCheckpoint},
    {0, "PK\3\4", "", "a zip archive; unpack it, or export the model in it to ONNX"},
    {0, "\x80", "", "a Python pickle; export the model to ONNX"},
    {0, "\x1f\x8b", "", "a gzip archive; unpack it first"},
    {0, "\x89HDF", "", "a Keras HDF5 file; export the model to ONNX"},
    {0, "GGUF", "", "a GGUF file; export the original model to ONNX"},
    {0, "\x93NUMPY", "", "a NumPy array"},
    {0, "<!DOCTYPE", "", kWebPage},
    {0, "<!doctype", "", kWebPage},
    {0, "<html", "", kWebPage},
    {4, "\0\0\0\0{"sv, "\"dtype\"", "a safetensors file, which holds weights alone; give its folder, with config.json"},
    {4, "TFL3", "", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "", "an ONNX Runtime .ort file; give the .onnx file that it was made from"},
};

std::string labelOf(std::string const& path) { return path.empty() ? "the model" : "'" + path + "'"; }

bool isText(std::string_view start) {
    return start.starts_with("\xff\xfe") ||
           std::ranges::all_of(start, [](unsigned char byte) { return byte >= ' ' || std::isspace(byte) != 0; });
}

} // namespace

Bytes mapFile(std::string const& path) {
    int const file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status{};
    if (file < 0 || fstat(file, &status) != 0) {
        fail("cannot open '", path, "': ", std::generic_category().message(errno));
    }
    auto const size = static_cast<size_t>(status.st_size);
    void* const start = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    int const cause = errno;
    close(file);
    if (!S_ISREG(status.st_mode) || start == MAP_FAILED) {
        fail("cannot read '", path,
             "': ", S_ISREG(status.st_mode) ? std::generic_category().message(cause) : "it is not a regular file");
    }
    return {{static_cast<char const*>(start), size}, {start, [size](void* mapped) { munmap(mapped, size); }}};
}

void refuseLfsPointer(Span<char> contents, std::string const& path) {
    if (std::string_view(contents.data(), contents.size()).substr(0, 32).find("version https://git-lfs") !=
        std::string_view::npos) {
        fail(labelOf(path), " is a Git LFS pointer; get the real file with 'git lfs pull'");
    }
}

Source::Source(ModelSource const& source) : path(source.path != nullptr ? source.path : "") {
    bytes = source.bytes.empty() && !path.empty() ? mapFile(path) : Bytes{source.bytes};
    if (bytes.span.empty()) {
        fail(label(), " is empty");
    }
}

std::string Source::label() const { return labelOf(path); }

void Source::refuseImpostors() const {
    refuseLfsPointer(bytes.span, path);
    std::string_view const start = contents().substr(0, kSniffedBytes);
    for (Impostor const& impostor : kImpostors) {
        if (start.size() >= impostor.offset && start.substr(impostor.offset).starts_with(impostor.magic) &&
            start.find(impostor.mark) != std::string_view::npos) {
            fail(label(), " is ", impostor.description);
        }
    }
}

ModelFormat Source::detectFormat() const {
    if (path.ends_with(".caffemodel")) {
        fail(label(), " holds Caffe weights; give the .prototxt as the model, and this file as its weights");
    }
    // Both formats start with a version in field 1. Field 2 is a number in UFF, and text in ONNX.
    if (contents().starts_with("\x08\x01\x10")) {
        return ModelFormat::kUff;
    }
    bool const isPrototxt =
        isText(contents().substr(0, 256)) && !path.ends_with(".onnx") && onnxText() == OnnxText::kNone;
    return isPrototxt ? ModelFormat::kCaffe : ModelFormat::kOnnx;
}

std::string Source::utf8Text(size_t mostBytes) const {
    std::string_view const start = contents().substr(0, mostBytes);
    if (start.starts_with("\xff\xfe")) {
        std::u16string wide(start.size() / 2, u'\0');
        std::memcpy(wide.data(), start.data(), wide.size() * 2);
        return boost::locale::conv::utf_to_utf<char>(wide.substr(1));
    }
    return std::string(start.substr(start.starts_with("\xef\xbb\xbf") ? 3 : 0));
}

OnnxText Source::onnxText() const {
    std::string const sniffed = utf8Text(kSniffedBytes);
    std::string_view start = sniffed;
    if (!isText(start.substr(0, 256))) {
        return OnnxText::kNone;
    }
    while (!start.empty() && (start[0] == '#' || std::isspace(static_cast<unsigned char>(start[0])) != 0)) {
        start.remove_prefix(start[0] == '#' ? std::min(start.find('\n'), start.size()) : 1);
    }
    auto const startsWithOneOf = [&](std::initializer_list<char const*> words) {
        return std::ranges::any_of(words, [&](char const* word) { return start.starts_with(word); });
    };
    if (start.starts_with('<') && start.find("ir_version") != std::string_view::npos) {
        return OnnxText::kOwnSyntax;
    }
    // None of these fields of a model starts a Caffe prototxt.
    return startsWithOneOf({"ir_version", "opset_import", "producer_name", "graph"}) ? OnnxText::kTextFormat
           : start.starts_with('{')                                                  ? OnnxText::kJson
                                                                                     : OnnxText::kNone;
}

void Source::decode(google::protobuf::MessageLite& message, char const* what) const {
    if (bytes.span.size() > INT_MAX) {
        fail(label(), " is larger than the 2 GB that one protobuf file can hold; save its weights as external data");
    }
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<uint8_t const*>(bytes.span.data()),
                                                  static_cast<int>(bytes.span.size()));
    stream.SetRecursionLimit(3 * kMaxDecodedDepth); // A subgraph is three messages deep.
    if (!message.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage()) {
        fail(label(), " is not ", what, ", or is damaged or cut short");
    }
}

} // namespace kiln::parsers
