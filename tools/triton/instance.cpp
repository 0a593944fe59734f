#include "tools/triton/instance.h"

#include "tools/triton/types.h"

#include <chrono>
#include <numeric>

namespace kiln::triton {
namespace {

uint64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Model& modelOf(InstanceHandle* instance) {
    auto* const model = get<ModelHandle*>(TRITONBACKEND_ModelInstanceModel, instance);
    return *static_cast<Model*>(get<void*>(TRITONBACKEND_ModelState, model));
}

int64_t rowsOf(auto const& jobs) {
    return std::accumulate(jobs.begin(), jobs.end(), int64_t{0},
                           [](int64_t rows, auto const& job) { return rows + job.rows; });
}

} // namespace

Instance::Instance(InstanceHandle* handle)
    : mHandle(handle), mModel(modelOf(handle)),
      mRunner(mModel.engineOn({get<InstanceKind>(TRITONBACKEND_ModelInstanceKind, handle),
                               get<int32_t>(TRITONBACKEND_ModelInstanceDeviceId, handle)})) {}

template <typename Write>
void Instance::respond(Request* request, Times times, Write const& write) noexcept {
    Response* response = nullptr;
    HeldFailure const failure(failureOf(ErrorCode::kInvalidArgument, [&] {
        check(TRITONBACKEND_ResponseNew(&response, request));
        write(response);
    }));
    // Nobody could be told if one of these failed.
    HeldFailure(TRITONBACKEND_ModelInstanceReportStatistics(mHandle, request, !failure, times.start, times.computeStart,
                                                            times.computeEnd, now()))
        .reset();
    HeldFailure(response ? TRITONBACKEND_ResponseSend(response, kFinalResponse, failure.get()) : nullptr).reset();
    HeldFailure(TRITONBACKEND_RequestRelease(request, kReleaseAll)).reset();
}

void Instance::execute(std::span<Request* const> requests) noexcept {
    uint64_t const start = now();
    std::vector<Job> batch;
    for (Request* const request : requests) {
        try {
            Job job = read(request);
            if (!batch.empty() && !fits(job, batch)) {
                run(std::exchange(batch, {}), {start});
            }
            batch.push_back(std::move(job));
        } catch (std::exception const& error) {
            respond(request, {start, start, start}, [&](Response* /*response*/) { fail(error.what()); });
        }
    }
    if (!batch.empty()) {
        run(batch, {start});
    }
}

Instance::Job Instance::read(Request* request) {
    Job job{request};
    for (size_t binding = 0; binding < inputCountOf(mRunner.engine()); ++binding) {
        BindingInfo const& info = *mRunner.engine().binding(binding, 0);
        Array const& input = job.inputs[info.name] = readInput(request, info);
        // Triton has seen to it that all inputs have as many.
        job.rows = mModel.hasBatchAxis() ? input.shape.at(0) : 1;
    }
    return job;
}

Array Instance::readInput(Request* request, BindingInfo const& binding) {
    auto* const input = get<Input*>(TRITONBACKEND_RequestInput, request, binding.name);
    DataType type{};
    int64_t const* lengths = nullptr;
    uint32_t rank = 0;
    uint64_t statedBytes = 0;
    auto const buffers =
        get<uint32_t>(TRITONBACKEND_InputProperties, input, nullptr, &type, &lengths, &rank, &statedBytes);
    Ints const shape(lengths, lengths + rank);
    if (type != typeNamesOf(binding).number || statedBytes != byteCount(shape, sizeOf(binding.type))) {
        fail("input '", binding.name, "' is no tensor of ", binding.type, " with the shape ", shape);
    }
    Array array{binding.type, binding.shape.empty() && shape == Ints{1} ? Ints() : shape};
    array.bytes.reserve(statedBytes);
    for (uint32_t index = 0; index < buffers; ++index) {
        void const* buffer = nullptr;
        uint64_t bytes = 0;
        Memory memory = Memory::kCpu;
        get<int64_t>(TRITONBACKEND_InputBuffer, input, index, &buffer, &bytes, &memory);
        array.bytes.resize(array.bytes.size() + bytes);
        copy(array.bytes.data() + array.bytes.size() - bytes, buffer, bytes,
             memory == Memory::kGpu ? std::optional(Direction::kToHost) : std::nullopt);
    }
    if (binding.type == Type::kBool) {
        // A client may send any byte for true.
        std::ranges::transform(array.bytes, array.bytes.begin(), [](char byte) { return byte != 0; });
    }
    return array;
}

bool Instance::fits(Job const& job, std::span<Job const> batch) const {
    auto const hasAlikeRows = [](auto const& one, auto const& other) {
        return std::ranges::equal(std::span(one.second.shape).subspan(1), std::span(other.second.shape).subspan(1));
    };
    return mModel.hasBatchAxis() && mModel.sharedRows() > 1 && rowsOf(batch) + job.rows <= mModel.sharedRows() &&
           std::ranges::equal(job.inputs, batch[0].inputs, hasAlikeRows);
}

void Instance::run(std::span<Job const> batch, Times times) noexcept {
    Arrays outputs;
    times.computeStart = now();
    try {
        outputs = infer(batch);
    } catch (std::exception const& error) {
        times.computeEnd = now();
        if (batch.size() == 1) {
            respond(batch[0].request, times, [&](Response* /*response*/) { fail(error.what()); });
        }
        for (size_t index = 0; batch.size() > 1 && index < batch.size(); ++index) {
            run(batch.subspan(index, 1), times);
        }
        return;
    }
    times.computeEnd = now();
    HeldFailure(TRITONBACKEND_ModelInstanceReportBatchStatistics(mHandle, rowsOf(batch), times.start,
                                                                 times.computeStart, times.computeEnd, now()))
        .reset();
    int64_t firstRow = 0;
    for (Job const& job : batch) {
        respond(job.request, times, [&](Response* response) {
            writeOutputs(response, job, outputs, batch.size() > 1 ? std::optional(firstRow) : std::nullopt);
        });
        firstRow += job.rows;
    }
}

Arrays Instance::infer(std::span<Job const> batch) {
    if (batch.size() == 1) {
        return mRunner.run({batch[0].inputs.begin(), batch[0].inputs.end()});
    }
    Arrays joined = batch[0].inputs;
    for (auto& [name, input] : joined) {
        input.shape[0] = rowsOf(batch);
        for (Job const& job : batch.subspan(1)) {
            input.bytes.insert(input.bytes.end(), job.inputs.at(name).bytes.begin(), job.inputs.at(name).bytes.end());
        }
    }
    Arrays outputs = mRunner.run({joined.begin(), joined.end()});
    for (auto const& [name, output] : outputs) {
        if (output.shape.at(0) != rowsOf(batch)) {
            fail("output '", name, "' has not one row for each of the batch");
        }
    }
    return outputs;
}

void Instance::writeOutputs(Response* response, Job const& job, Arrays const& outputs,
                            std::optional<int64_t> firstRow) {
    auto const count = get<uint32_t>(TRITONBACKEND_RequestOutputCount, job.request);
    for (uint32_t index = 0; index < count; ++index) {
        auto const* const name = get<char const*>(TRITONBACKEND_RequestOutputName, job.request, index);
        BindingInfo const& binding = *mRunner.engine().binding(BindingKey(name).findIn(mRunner.engine(), false), 0);
        Array const& all = outputs.at(name);
        Ints shape = all.shape.empty() ? Ints{1} : all.shape;
        char const* first = all.bytes.data();
        if (firstRow) {
            first += all.bytes.size() / shape[0] * *firstRow;
            shape[0] = job.rows;
        }
        Output* output = nullptr;
        check(TRITONBACKEND_ResponseOutput(response, &output, name, typeNamesOf(binding).number, shape.data(),
                                           shape.size()));
        size_t const bytes = byteCount(shape, sizeOf(all.type));
        void* buffer = nullptr;
        Memory memory = Memory::kCpu;
        get<int64_t>(TRITONBACKEND_OutputBuffer, output, &buffer, bytes, &memory);
        copy(buffer, first, bytes, memory == Memory::kGpu ? std::optional(Direction::kToDevice) : std::nullopt);
    }
}

void Instance::copy(void* to, void const* from, size_t bytes, std::optional<Direction> overBus) {
    if (!overBus || bytes == 0) {
        std::copy_n(static_cast<char const*>(from), bytes, static_cast<char*>(to));
        return;
    }
    if (std::string_view(mRunner.engine().backend()) != "cuda") {
        fail("a tensor lies on a GPU, but the model runs on the back end '", mRunner.engine().backend(), "'");
    }
    VQueue& queue = *mRunner.context().queue();
    Checked checked;
    checked(queue.copy(to, from, bytes, *overBus, checked) && queue.synchronize(checked));
}

} // namespace kiln::triton
