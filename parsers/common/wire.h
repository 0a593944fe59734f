// A look into a protobuf file before it is decoded into many times its size.
#pragma once

#include <kiln/sdk/error.h>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <climits>

namespace kiln::parsers {

/// Calls visit(number, contents) for each field that is a submessage or text. It stops at damage, which is left for
/// the decoder to report.
template <typename Visit>
void forFields(Span<char> message, Visit const& visit) {
    using Wire = google::protobuf::internal::WireFormatLite;
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<uint8_t const*>(message.data()),
                                                  static_cast<int>(std::min<size_t>(message.size(), INT_MAX)));
    for (uint32_t tag = stream.ReadTag(); tag != 0; tag = stream.ReadTag()) {
        bool const hasContents = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
        int bytes = 0;
        if (!(hasContents ? stream.ReadVarintSizeAsInt(&bytes) && stream.Skip(bytes) : Wire::SkipField(&stream, tag))) {
            return;
        }
        if (hasContents) {
            visit(Wire::GetTagFieldNumber(tag), Span<char>(message.data() + stream.CurrentPosition() - bytes, bytes));
        }
    }
}

} // namespace kiln::parsers
