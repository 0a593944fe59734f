#include "core/plan/envelope.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>

namespace kiln::core {
namespace {

static_assert(std::endian::native == std::endian::little, "files are little-endian");

constexpr uint32_t kFormat = 1;

struct Header {
    char magic[4];
    uint32_t format;
    uint64_t fileBytes;
    uint64_t metadataBytes;
    /// XXH3 of all the file's other bytes.
    uint64_t checksum;
};

uint64_t checksumOf(Header const& header, std::vector<Span<char>> const& body) {
    std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> const state(XXH3_createState(), XXH3_freeState);
    XXH3_64bits_reset(state.get());
    XXH3_64bits_update(state.get(), &header, offsetof(Header, checksum));
    for (Span<char> const piece : body) {
        XXH3_64bits_update(state.get(), piece.data(), piece.size());
    }
    return XXH3_64bits_digest(state.get());
}

char const* whatItIsInstead(std::string_view file) {
    if (file.starts_with("ptrt") || file.starts_with("ftrt")) {
        return " but a TensorRT engine; build again from the model";
    }
    return file.starts_with("version https://git-lfs") ? " but a Git LFS pointer; get the real file with 'git lfs pull'"
                                                       : "";
}

} // namespace

Bytes Bytes::part(size_t offset, size_t count) const {
    if (offset > size || count > size - offset) {
        fail("the file is damaged: it refers to bytes past its end");
    }
    return {Blob(data, data.get() + offset), count};
}

Bytes copyBytes(Span<char> bytes) { return {copyToBlob(bytes.data(), bytes.size()), bytes.size()}; }

size_t WeightTable::add(Span<char> bytes) {
    uint64_t const hash = XXH3_64bits(bytes.data(), bytes.size());
    for (auto [entry, end] = mByHash.equal_range(hash); entry != end; ++entry) {
        if (std::ranges::equal(entry->second.first, bytes)) {
            return entry->second.second;
        }
    }
    mPieces.push_back(bytes);
    mByHash.emplace(hash, std::pair(bytes, mEnd));
    return std::exchange(mEnd, alignUp(mEnd + bytes.size()));
}

void writeEnvelope(FileKind kind, Span<char> metadata, WeightTable const& weights, VByteSink& sink) {
    static constexpr char kZeros[kBlockAlignment] = {};
    Header header{{}, kFormat, sizeof(Header), metadata.size(), 0};
    std::memcpy(header.magic, kind.magic, sizeof(header.magic));
    std::vector<Span<char>> body;
    auto const append = [&](Span<char> piece) {
        size_t const end = header.fileBytes + piece.size();
        body.insert(body.end(), {piece, {kZeros, alignUp(end) - end}});
        header.fileBytes = alignUp(end);
    };
    append(metadata);
    std::ranges::for_each(weights.pieces(), append);
    header.checksum = checksumOf(header, body);
    sink.write(&header, sizeof(header));
    for (Span<char> const piece : body) {
        sink.write(piece.data(), piece.size());
    }
}

Envelope openEnvelope(FileKind kind, Bytes const& file) {
    Header header{};
    std::memcpy(&header, file.data.get(), std::min(file.size, sizeof(header)));
    if (std::memcmp(header.magic, kind.magic, sizeof(header.magic)) != 0) {
        fail("this is no Kiln ", kind.noun, whatItIsInstead({file.data.get(), file.size}));
    }
    if (file.size >= sizeof(header) && header.format != kFormat) {
        fail("the ", kind.noun, " has format ", header.format, ", and this Kiln reads format ", kFormat,
             ": it is damaged or from a newer release");
    }
    if (file.size < sizeof(header) || header.fileBytes != file.size) {
        fail("the ", kind.noun, " is cut short or damaged: it has ", file.size, " bytes, and its header says ",
             header.fileBytes);
    }
    if (header.checksum != checksumOf(header, {file.part(sizeof(header), file.size - sizeof(header)).view()})) {
        fail("the ", kind.noun, " is damaged: its checksum is wrong");
    }
    Span<char> const metadata = file.part(sizeof(header), header.metadataBytes).view();
    size_t const start = alignUp(sizeof(header) + metadata.size());
    return {metadata, file.part(start, file.size - start)};
}

} // namespace kiln::core
