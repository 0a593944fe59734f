// The frame around every file of ours: a header with a checksum, FlatBuffers metadata, aligned weights.
#pragma once

#include "core/graph/blob.h"

#include <kiln/sdk/error.h>

#include <unordered_map>

namespace kiln::core {

struct FileKind {
    /// Four letters.
    char const* magic;
    char const* noun;
};

constexpr FileKind kPlanFile{"KILN", "plan"};
constexpr FileKind kGraphFile{"KLNG", "saved graph"};
constexpr FileKind kTimingFile{"KLNT", "timing cache"};

/// A range of shared memory.
struct Bytes {
    Blob data;
    size_t size = 0;
    bool isMapped = false;

    Span<char> view() const { return {data.get(), size}; }
    /// Refuses a range that is not inside.
    Bytes part(size_t offset, size_t count) const;
};

Bytes copyBytes(Span<char> bytes);
/// Nothing that happens to the file afterwards reaches the copy. Of one that is no `kind`, it takes only the start.
Bytes copyFile(std::string const& path, FileKind kind);
/// Takes the pages of a copy that lies on disk out of the process. Those that are read again come back.
void releasePages(Bytes const& file);

/// Lays weights out one after another, equal ones once. It borrows them.
class WeightTable {
public:
    size_t add(Span<char> bytes);
    std::vector<Span<char>> const& pieces() const { return mPieces; }

private:
    std::vector<Span<char>> mPieces;
    std::unordered_multimap<uint64_t, std::pair<Span<char>, size_t>> mByHash;
    size_t mEnd = 0;
};

void writeEnvelope(FileKind kind, Span<char> metadata, WeightTable const& weights, VByteSink& sink);

struct Envelope {
    Span<char> metadata;
    Bytes weights;
};

/// Refuses another kind of file, a newer format, and any damage.
Envelope openEnvelope(FileKind kind, Bytes const& file);

} // namespace kiln::core
