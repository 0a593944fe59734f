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
    // No more tables than there is room for: ones that are shared could stand for billions.
    auto const maxTables = static_cast<flatbuffers::uoffset_t>(metadata.size() / sizeof(flatbuffers::soffset_t));
    if (metadata.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
        !flatbuffers::Verifier(reinterpret_cast<uint8_t const*>(metadata.data()), metadata.size(), kMaxDepth, maxTables)
             .VerifyBuffer<Root>(nullptr)) {
        fail("the ", kind.noun, " is damaged: its tables are malformed");
    }
    return *flatbuffers::GetRoot<Root>(metadata.data());
}

/// A list of structs or doubles. The verifier only checks the alignment of its length.
template <typename Item>
flatbuffers::Vector<Item> const& alignedList(flatbuffers::Vector<Item> const* list) {
    if (list == nullptr || (list->size() > 0 && reinterpret_cast<uintptr_t>(list->Data()) % sizeof(int64_t) != 0)) {
        fail("the file is damaged: a list is missing or out of place");
    }
    return *list;
}

inline auto storeBytes(flatbuffers::FlatBufferBuilder& builder, Span<char> bytes) {
    constexpr size_t kMaxBytes = size_t{1} << 30;
    if (builder.GetSize() + bytes.size() > kMaxBytes) {
        fail("the compiled code and the nodes' attributes are over the limit of ", kMaxBytes, " bytes");
    }
    return builder.CreateVector(reinterpret_cast<uint8_t const*>(bytes.data()), bytes.size());
}

inline Span<char> bytesIn(flatbuffers::Vector<uint8_t> const& bytes) {
    return {reinterpret_cast<char const*>(bytes.data()), bytes.size()};
}

} // namespace kiln::core
