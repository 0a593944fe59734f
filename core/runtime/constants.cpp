#include "core/runtime/constants.h"

#include "core/graph/parallel.h"

namespace kiln::core {
namespace {

/// How many are converted at once, which bounds the host memory that loading takes.
constexpr size_t kBatch = 16;

/// The constant buffers that steps read, grouped by contents.
std::vector<std::vector<Buffer*>> groupsOf(std::vector<Schedule*> const& schedules) {
    std::vector<std::vector<Buffer*>> groups;
    std::map<std::tuple<void const*, Type, Ints, Type, Layout, Side>, size_t> numbers;
    for (Schedule* schedule : schedules) {
        for (Step const& step : schedule->steps) {
            for (Placement const& input : step.inputs) {
                Buffer* const buffer = input.buffer != kNoBuffer ? &schedule->buffers[input.buffer] : nullptr;
                if (buffer != nullptr && buffer->kind == Buffer::Kind::kConstant) {
                    ValueImpl const& value = *buffer->constant;
                    auto const entry = numbers.try_emplace({value.data, value.type, toInts(value.shape),
                                                            buffer->format.type, buffer->format.layout, buffer->side},
                                                           groups.size());
                    groups.resize(numbers.size());
                    groups[entry.first->second].push_back(buffer);
                }
            }
        }
    }
    return groups;
}

} // namespace

std::vector<std::shared_ptr<void const>> loadConstants(std::vector<Schedule*> const& schedules, Target& target,
                                                       VSite& deviceSite) {
    std::vector<std::vector<Buffer*>> const groups = groupsOf(schedules);
    std::vector<std::shared_ptr<void const>> blocks(groups.size());
    for (size_t first = 0; first < groups.size(); first += kBatch) {
        size_t const count = std::min(kBatch, groups.size() - first);
        parallelFor(count, [&](size_t index) {
            Buffer const& buffer = *groups[first + index][0];
            blocks[first + index] = convertConstant(*buffer.constant, buffer.format.type, buffer.format.layout);
        });
        for (size_t index = first; index < first + count; ++index) {
            Buffer const& buffer = *groups[index][0];
            if (buffer.side == Side::kDevice && !target.traits().isHost) {
                blocks[index] = Site(deviceSite).upload(blocks[index].get(), static_cast<size_t>(toInt(buffer.bytes)));
            }
            for (Buffer* sharer : groups[index]) {
                sharer->start = reinterpret_cast<uintptr_t>(blocks[index].get());
            }
        }
    }
    return blocks;
}

} // namespace kiln::core
