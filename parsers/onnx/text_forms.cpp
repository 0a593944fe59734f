#include "parsers/onnx/text_forms.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <climits>

namespace kiln::parsers::onnx {

namespace {

namespace protobuf = google::protobuf;

constexpr unsigned char kDescriptor[] = {
#include "parsers/onnx_descriptor_bytes.h"
};

class FirstError final : public protobuf::io::ErrorCollector {
public:
    void AddError(int line, int /*column*/, std::string const& problem) override {
        if (message.empty()) {
            message = text("line ", line + 1, ": ", problem);
        }
    }

    std::string message;
};

/// Text needs the names of fields. The generated classes have none, as they would register them for the whole process,
/// which protobuf ends when a library is loaded a second time.
protobuf::Descriptor const* describeModel(protobuf::DescriptorPool& pool) {
    protobuf::FileDescriptorSet files;
    files.ParseFromArray(kDescriptor, sizeof kDescriptor);
    return pool.BuildFile(files.file(0))->FindMessageTypeByName("Model");
}

/// Gives what is wrong with it, or "".
std::string readJson(std::string const& contents, protobuf::Message& model) {
    protobuf::util::JsonParseOptions options;
    options.ignore_unknown_fields = true;
    auto const status = protobuf::util::JsonStringToMessage(contents, &model, options);
    return status.ok() ? "" : status.ToString();
}

std::string readTextFormat(std::string const& contents, protobuf::Message& model) {
    FirstError error;
    protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    parser.AllowUnknownField(true);
    parser.SetRecursionLimit(3 * kMaxDecodedDepth);
    return parser.ParseFromString(contents, &model) ? "" : error.message;
}

} // namespace

Source inBinaryForm(Source source) {
    OnnxText const form = source.onnxText();
    if (form == OnnxText::kNone) {
        return source;
    }
    if (form == OnnxText::kOwnSyntax) {
        fail(source.label(), " is in ONNX's textual syntax, which Kiln does not read; convert it with ",
             "onnx.save(onnx.load(FILE, format='onnxtxt'), 'model.onnx')");
    }
    if (source.bytes.span.size() > INT_MAX) {
        fail(source.label(), " is larger than the 2 GB that an ONNX model can have as text; save it in binary form");
    }
    protobuf::DescriptorPool pool;
    protobuf::DynamicMessageFactory factory(&pool);
    std::unique_ptr<protobuf::Message> const model(factory.GetPrototype(describeModel(pool))->New());
    std::string const contents = source.utf8Text(INT_MAX);
    bool const isJson = form == OnnxText::kJson;
    if (std::string const problem = (isJson ? readJson : readTextFormat)(contents, *model); !problem.empty()) {
        fail(source.label(), " is not an ONNX model in ", isJson ? "JSON" : "protobuf's text format", ": ", problem);
    }
    source.bytes = Bytes::adopt(model->SerializeAsString());
    return source;
}

} // namespace kiln::parsers::onnx
