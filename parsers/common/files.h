// Getting at a model's bytes, and telling what they are.
#pragma once

#include "parsers/common/model.h"

#include <kiln/abi/parser.h>

#include <string_view>

namespace google::protobuf {
class MessageLite;
} // namespace google::protobuf

namespace kiln::parsers {

/// Of subgraphs. Those past the limit must still be read, to be refused for what they are.
constexpr int kMaxDecodedDepth = 2 * kMaxDepth;

Bytes mapFile(std::string const& path);
void refuseLfsPointer(Span<char> contents, std::string const& path);

/// The ways in which an ONNX model can be saved as text.
enum class OnnxText { kNone, kTextFormat, kJson, kOwnSyntax };

/// A file, or the caller's bytes.
struct Source {
    explicit Source(ModelSource const& source);

    std::string_view contents() const { return {bytes.span.data(), bytes.span.size()}; }
    /// Its first bytes as UTF-8, without a byte order mark.
    std::string utf8Text(size_t mostBytes) const;
    /// The quoted path, or "the model".
    std::string label() const;
    /// Fails for a file that users often mistake for a model, saying what it is.
    void refuseImpostors() const;
    ModelFormat detectFormat() const;
    OnnxText onnxText() const;
    /// Reads a binary protobuf message. `what` is the format's name with its article.
    void decode(google::protobuf::MessageLite& message, char const* what) const;

    std::string path;
    Bytes bytes;
};

inline bool isGiven(ModelSource const& source) {
    return !source.bytes.empty() || (source.path != nullptr && *source.path != '\0');
}

} // namespace kiln::parsers
