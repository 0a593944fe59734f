// FlatBuffers tables inside an envelope.
#pragma once

#include "core/plan/envelope.h"

#include "core/plan_generated.h"

namespace kiln::core {

template <typename Root>
void writeStored(FileKind kind, flatbuffers::FlatBufferBuilder& builder, flatbuffers::Offset<Root> root,
                 WeightTable const& weights, VByteSink& sink) {
    builder.Finish(root);
    writeEnvelope(kind, {reinterpret_cast<char const*>(builder.GetBufferPointer()), builder.GetSize()}, weights, sink);
}

template <typename Root>
Root const& verifiedRoot(FileKind kind, Span<char> metadata) {
    constexpr flatbuffers::uoffset_t kMaxDepth = 256;
    constexpr flatbuffers::uoffset_t kMaxTables = 1 << 26;
    if (metadata.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
        !flatbuffers::Verifier(reinterpret_cast<uint8_t const*>(metadata.data()), metadata.size(), kMaxDepth,
                               kMaxTables)
             .VerifyBuffer<Root>(nullptr)) {
        fail("the ", kind.noun, " is damaged: its tables are malformed");
    }
    return *flatbuffers::GetRoot<Root>(metadata.data());
}

inline auto storeBytes(flatbuffers::FlatBufferBuilder& builder, Span<char> bytes) {
    return builder.CreateVector(reinterpret_cast<uint8_t const*>(bytes.data()), bytes.size());
}

inline Span<char> bytesIn(flatbuffers::Vector<uint8_t> const& bytes) {
    return {reinterpret_cast<char const*>(bytes.data()), bytes.size()};
}

} // namespace kiln::core
