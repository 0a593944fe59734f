// Writing to a paged cache, and attention over it.
#include "layers/common/numbers.h"
#include "layers/common/walk.h"
#include "layers/generation/rules.h"

#include <kiln/ops/generation.h>
#include <kiln/sdk/plugin.h>

#include <numeric>

namespace kiln::layers {
namespace {

/// The first feature of a token's key, or with `part` 1 of its value.
int64_t offsetOf(TensorShape const& cache, int64_t slot, int64_t part, int64_t group) {
    int64_t const length = cache.dims[3];
    return (((slot / length * 2 + part) * cache.dims[2] + group) * length + slot % length) * cache.dims[4];
}

class CacheWriteOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::CacheWrite>();
        expectInputs(node, 4);
        Value const cache = node.input();
        expectCache(cache);
        for (Value const heads : {node.input(1), node.input(2)}) {
            expectNarrowFloat(heads, "the keys and values");
            expectRank(heads, 3, "the keys and values");
            requireEqual(result, heads.dim(1), cache.dim(2), "the heads of a token and of the cache");
            requireEqual(result, heads.dim(2), cache.dim(4), "the features of a token and of the cache");
            requireList(result, node.input(3), Type::kInt32, heads.dim(0), "the slots");
        }
        result.output(cache.type(), cache.shape());
    }

    void reference(Node /*node*/, Run run) const override {
        TensorShape const& cache = run.input();
        int64_t const groups = cache.dims[2];
        int64_t const features = cache.dims[4];
        if (run.out() != run.in()) {
            std::memcpy(run.out(), run.in(), bytesOf(cache));
        }
        for (int64_t part = 0; part < 2; ++part) {
            std::vector<double> const heads = loadInput<double>(run, 1 + part);
            for (int64_t head = 0; head < run.input(3).dims[0] * groups; ++head) {
                int64_t const slot = run.in<int32_t>(3)[head / groups];
                if (slot >= cache.dims[0] * cache.dims[3]) {
                    fail(ops::CacheWrite::fault());
                }
                if (slot >= 0) {
                    store(heads.data() + head * features, features,
                          elementAt(run.out(), cache.type, offsetOf(cache, slot, part, head % groups)), cache.type, 1);
                }
            }
        }
    }
};

class PagedAttentionOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const attention = node.as<ops::PagedAttention>();
        expectFinite(attention.scale, "'scale'");
        expectWithin(attention.window, 0, INT32_MAX, "'window'");
        expectInputs(node, 5);
        Value const queries = node.input();
        Value const cache = node.input(1);
        expectNarrowFloat(queries, "the queries");
        expectRank(queries, 3, "the queries");
        expectCache(cache);
        requireEqual(result, queries.dim(2), cache.dim(4), "the features of a query and of the cache");
        if (toInt(queries.dim(1)) % toInt(cache.dim(2)) != 0) {
            fail(queries.dim(1), " heads cannot be shared among ", cache.dim(2), " groups");
        }
        expectType(node.input(2), Type::kInt32, "the pages");
        expectRank(node.input(2), 2, "the pages");
        requireList(result, node.input(3), Type::kInt32, queries.dim(0), "the sequences");
        requireList(result, node.input(4), Type::kInt32, queries.dim(0), "the positions");
        result.output(queries.type(), queries.shape());
    }

    void reference(Node node, Run run) const override {
        auto const attention = node.as<ops::PagedAttention>();
        TensorShape const& cache = run.input(1);
        int64_t const heads = run.input().dims[1];
        int64_t const features = cache.dims[4];
        std::vector<double> const queries = loadInput<double>(run);
        std::vector<double> results(queries.size());
        std::vector<double> row(features);
        for (int64_t head = 0; head < volume(run.input(), 0, 2); ++head) {
            Ints const slots = slotsSeenBy(run, head / heads, attention.window);
            auto const loadRow = [&](int64_t slot, int64_t part) {
                int64_t const offset = offsetOf(cache, slot, part, head % heads / (heads / cache.dims[2]));
                load(elementAt(run.in(1), cache.type, offset), cache.type, 1, features, row.data());
            };
            std::vector<double> weights;
            for (int64_t const slot : slots) {
                loadRow(slot, 0);
                weights.push_back(attention.scale *
                                  std::inner_product(row.begin(), row.end(), &queries[head * features], 0.0));
            }
            softmaxOf(weights.data(), std::ssize(weights), 1, false);
            for (size_t key = 0; key < slots.size(); ++key) {
                loadRow(slots[key], 1);
                addProduct(&weights[key], row.data(), &results[head * features], 1, 1, features);
            }
        }
        storeOutput(run, results);
    }

private:
    static Ints slotsSeenBy(Run run, int64_t token, int64_t window) {
        TensorShape const& cache = run.input(1);
        int64_t const length = cache.dims[3];
        int64_t const width = run.input(2).dims[1];
        int64_t const sequence = run.in<int32_t>(3)[token];
        int64_t const last = run.in<int32_t>(4)[token];
        Ints slots;
        if (last >= 0 && (sequence < 0 || sequence >= run.input(2).dims[0] || last >= width * length)) {
            fail(ops::PagedAttention::fault());
        }
        for (int64_t key = window == 0 ? 0 : std::max<int64_t>(last - window + 1, 0); key <= last; ++key) {
            int64_t const page = run.in<int32_t>(2)[sequence * width + key / length];
            if (page < 0 || page >= cache.dims[0]) {
                fail(ops::PagedAttention::fault());
            }
            slots.push_back(page * length + key % length);
        }
        return slots;
    }
};

KILN_REGISTER(registry) {
    registry.addOp<CacheWriteOp>(ops::CacheWrite::op());
    registry.addOp<PagedAttentionOp>(ops::PagedAttention::op());
}

} // namespace
} // namespace kiln::layers
