// A stripped plan is the line "kiln.stripped", a 64-bit checksum of the rest, and an engine's notes. Their source graph
// has placeholders for the weights, and its repeats are left out. Loading such a plan builds it again.
#include "core/api/runtime/engine.h"

#include <xxhash.h>

#include <deque>

namespace kiln::api {
namespace {

constexpr std::string_view kStrippedMagic = "kiln.stripped\n";
/// Equal elements of any type repeat after so many bytes.
constexpr size_t kPeriod = 8;
constexpr size_t kShortestRepeat = 64;

void appendWord(std::string& bytes, uint64_t word) { bytes.append(reinterpret_cast<char const*>(&word), sizeof word); }

uint64_t takeWord(std::string_view& bytes) {
    uint64_t word = 0;
    if (bytes.copy(reinterpret_cast<char*>(&word), sizeof word) != sizeof word) {
        fail("the stripped plan is cut short");
    }
    bytes.remove_prefix(sizeof word);
    return word;
}

/// Each piece is a count, so many bytes, and the count of the bytes after them that repeat.
std::string withoutRepeats(std::string_view bytes) {
    std::string pieces;
    for (size_t start = 0, end = 0; start < bytes.size();) {
        size_t repeated = 0;
        for (; end < bytes.size(); ++end) {
            bool const repeats = end >= kPeriod && bytes[end] == bytes[end - kPeriod];
            if (!repeats && repeated >= kShortestRepeat) {
                break;
            }
            repeated = repeats ? repeated + 1 : 0;
        }
        appendWord(pieces, end - repeated - start);
        pieces.append(bytes.substr(start, end - repeated - start));
        appendWord(pieces, repeated);
        start = end;
    }
    return pieces;
}

std::string withRepeats(std::string_view pieces) {
    std::string bytes;
    while (!pieces.empty()) {
        size_t const length = takeWord(pieces);
        bytes.append(pieces.substr(0, length));
        pieces = pieces.substr(length);
        for (size_t repeated = takeWord(pieces); repeated > 0; --repeated) {
            bytes.push_back(bytes.at(bytes.size() - kPeriod));
        }
    }
    return bytes;
}

} // namespace

std::string strippedPlan(LoadedEngine const& engine) {
    EngineNotes notes = engine.notes();
    if (notes.sourceGraph.empty()) {
        fail("only the weights of a refittable engine can be left out");
    }
    notes.recipe = recipeOf(engine);
    std::deque<std::vector<char>> storage;
    NewWeights placeholders;
    for (WeightsNote const& note : notes.weights) {
        if (!note.staysInPlan && (note.role != WeightsRole::kANY || !note.name.empty())) {
            // A scale must not be 0, and an index may have no other value.
            std::vector<char>& elements = storage.emplace_back(static_cast<size_t>(note.count) * sizeOf(note.type));
            for (int64_t index = 0; isFloat(note.type) && index < note.count; ++index) {
                storeElement(elements.data(), note.type, index, 1.0);
            }
            placeholders[note.constant] = {toDataType(note.type), elements.data(), note.count};
        }
    }
    notes.missing.clear();
    for (auto const& [constant, weights] : placeholders) {
        notes.missing.push_back(constant);
    }
    std::string const source = withoutRepeats(sourceWith(engine.session(), notes.sourceGraph, placeholders));
    notes.sourceGraph = source;
    std::string const body = writeNotes(notes);
    std::string plan(kStrippedMagic);
    appendWord(plan, XXH3_64bits(body.data(), body.size()));
    return plan + body;
}

std::optional<std::string> withPlaceholders(Loader const& loader, Span<char> plan) {
    std::string_view body(plan.data(), plan.size());
    if (!body.starts_with(kStrippedMagic)) {
        return std::nullopt;
    }
    body.remove_prefix(kStrippedMagic.size());
    if (uint64_t const checksum = takeWord(body); checksum != XXH3_64bits(body.data(), body.size())) {
        fail("the stripped plan is damaged or cut short");
    }
    EngineNotes notes = readNotes({body.data(), body.size()});
    if (notes.recipe.choices.empty() || notes.recipe.choices.size() != notes.recipe.shapes.size()) {
        fail("the stripped plan has no choices for its profiles");
    }
    std::string const source = withRepeats({notes.sourceGraph.data(), notes.sourceGraph.size()});
    notes.sourceGraph = source;
    AllocatorMemory memory(loader.allocator);
    return buildAgain(*loader.session, notes, notes.recipe, memory.orNull(), loader.threads);
}

} // namespace kiln::api
