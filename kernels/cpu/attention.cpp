#include "kernels/cpu/attention.h"

#include "kernels/cpu/attention_weights.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/head_rows.h"
#include "kernels/cpu/scratch.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kBlockQueries = 48;

/// Where a worker keeps what, in floats from its packed keys.
struct ScratchLayout {
    explicit ScratchLayout(AttentionShape const& shape)
        : values(packedSize(shape.keySize, shape.keys)), scores(values + packedSize(shape.keys, shape.valueSize)),
          scoreStride(spreadStride(roundUp(shape.keys, panelWidth()))),
          size(WorkerScratch::sizeFor(scores + kBlockQueries * scoreStride)) {}

    int64_t values;
    int64_t scores;
    int64_t scoreStride;
    int64_t size;
};

int64_t offsetOf(AttentionStrides strides, int64_t batch, int64_t position, int64_t head) {
    return batch * strides.batch + position * strides.position + head * strides.head;
}

float const* maskOf(AttentionShape const& shape, AttentionTensors const& tensors, int64_t batch, int64_t query,
                    int64_t head) {
    return tensors.mask != nullptr ? tensors.mask + offsetOf(shape.mask, batch, query, head) : nullptr;
}

void prefetch(float const* row, int64_t length) {
    for (int64_t index = 0; index < length; index += kLineFloats) {
        __builtin_prefetch(row + index, 0, 2);
    }
}

/// A head's features lie in short runs far apart, which no processor fetches ahead by itself.
void prefetchPosition(AttentionShape const& shape, AttentionTensors const& tensors, int64_t batch, int64_t position,
                      int64_t head) {
    int64_t const group = head / (shape.heads / shape.groups);
    prefetch(tensors.q + offsetOf(shape.q, batch, position, head), shape.keySize);
    prefetch(tensors.output + ((batch * shape.queries + position) * shape.heads + head) * shape.valueSize,
             shape.valueSize);
    if (position < shape.keys && shape.k.feature == 1 && shape.v.feature == 1) {
        prefetch(tensors.k + offsetOf(shape.k, batch, position, group), shape.keySize);
        prefetch(tensors.v + offsetOf(shape.v, batch, position, group), shape.valueSize);
    }
}

/// Packing the keys and values would take longer than one query does, as in decoding.
void attendWithOneQuery(AttentionShape const& shape, AttentionTensors const& tensors, int64_t batch, int64_t head,
                        float* scores) {
    int64_t const group = head / (shape.heads / shape.groups);
    int64_t const keys = shape.causal ? std::min<int64_t>(shape.keys, 1) : shape.keys;
    scoreKeys(tensors.q + offsetOf(shape.q, batch, 0, head),
              {tensors.k + offsetOf(shape.k, batch, 0, group), keys, shape.k.position, shape.keySize}, scores);
    weighScores(shape, {scores, 0, 0, 1, keys, maskOf(shape, tensors, batch, 0, head)});
    float* const output = tensors.output + (batch * shape.heads + head) * shape.valueSize;
    std::fill_n(output, shape.valueSize, 0.0F);
    addWeightedValues(scores, {tensors.v + offsetOf(shape.v, batch, 0, group), keys, shape.v.position, shape.valueSize},
                      output);
}

} // namespace

int64_t attentionScratchSize(AttentionShape const& shape, int threads) { return threads * ScratchLayout(shape).size; }

void attend(AttentionShape const& shape, AttentionTensors const& tensors, float* scratch, int threads) {
    ScratchLayout const layout(shape);
    WorkerScratch const parts(scratch, layout.size, threads);
    int64_t const blocks = divideUp(shape.queries, kBlockQueries);
    parallelTasks(threads, shape.batch * shape.heads * blocks, [&](int64_t task, int worker) {
        Range const queries = partOf(shape.queries, blocks, task % blocks);
        int64_t const head = task / blocks % shape.heads;
        int64_t const batch = task / blocks / shape.heads;
        int64_t const group = head / (shape.heads / shape.groups);
        float* const packedKeys = parts.of(worker);
        float* const packedValues = packedKeys + layout.values;
        float* const scores = packedKeys + layout.scores;
        if (shape.queries == 1 && shape.k.feature == 1 && shape.v.feature == 1) {
            return attendWithOneQuery(shape, tensors, batch, head, scores);
        }
        if (parts.needsFilling(worker, batch * shape.groups + group)) {
            packPanels(tensors.k + offsetOf(shape.k, batch, 0, group),
                       {Type::kFloat32, shape.k.feature, shape.k.position}, shape.keySize, shape.keys, packedKeys,
                       shape.keySize);
            packPanels(tensors.v + offsetOf(shape.v, batch, 0, group),
                       {Type::kFloat32, shape.v.position, shape.v.feature}, shape.keys, shape.valueSize, packedValues,
                       shape.keys);
        }

        int64_t const keys = shape.causal ? std::min(shape.keys, queries.last) : shape.keys;
        multiply({tensors.q + offsetOf(shape.q, batch, queries.first, head), shape.q.position, packedKeys,
                  shape.keySize, queries.size(), roundUp(keys, panelWidth()), shape.keySize},
                 {scores, layout.scoreStride});
        for (int64_t query = queries.first; head + 1 < shape.heads && query < queries.last; ++query) {
            prefetchPosition(shape, tensors, batch, query, head + 1);
        }
        weighScores(shape, {scores, layout.scoreStride, queries.first, queries.size(), keys,
                            maskOf(shape, tensors, batch, queries.first, head)});
        int64_t const row = (batch * shape.queries + queries.first) * shape.heads + head;
        multiply({scores, layout.scoreStride, packedValues, shape.keys, queries.size(), shape.valueSize, keys},
                 {tensors.output + row * shape.valueSize, shape.heads * shape.valueSize});
    });
}

} // namespace kiln::cpu
