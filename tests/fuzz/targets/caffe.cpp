// The file is a protobuf message of two fields: the prototxt, and the weights.
#include "tests/fuzz/target.h"

#include <google/protobuf/unknown_field_set.h>
#include <kiln/sdk/parser.h>

void kiln::fuzz::read(std::string_view file) {
    using google::protobuf::UnknownField;
    google::protobuf::UnknownFieldSet parts;
    parts.ParseFromArray(file.data(), static_cast<int>(file.size()));
    auto const part = [&](int index) {
        bool const isThere =
            index < parts.field_count() && parts.field(index).type() == UnknownField::TYPE_LENGTH_DELIMITED;
        return isThere ? Span<char>(parts.field(index).length_delimited()) : Span<char>();
    };
    ParseClient client;
    parseModel({.format = ModelFormat::kCaffe, .bytes = part(0), .weightsBytes = part(1), .client = &client},
               *host().createGraph());
}
