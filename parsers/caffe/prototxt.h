// Protobuf's text format, read without a schema: every fork of Caffe has fields of its own.
#pragma once

#include "parsers/common/files.h"

namespace kiln::parsers::caffe {

/// A value, or a message of further fields.
struct Field {
    std::string name;
    /// Exactly one of its lists has one item, unless this is a message.
    SourceAttribute value;
    std::vector<Field> fields;

    std::vector<Field const*> all(std::string_view wanted) const;
    Names strings(std::string_view wanted) const;
    Ints integers(std::string_view wanted) const;
    /// "" when it is absent.
    std::string string(std::string_view wanted) const;
};

Field readPrototxt(Source const& source);

} // namespace kiln::parsers::caffe
