// One step of a decoder as a graph, from its architecture and its weights.
#include "core/lowering/layers.h"
#include "core/lowering/term.h"
#include "parsers/checkpoint/architecture.h"
#include "parsers/checkpoint/safetensors.h"
#include "parsers/checkpoints.h"

#include <kiln/ops/generation.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/linear.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::parsers::checkpoint {
namespace {

using namespace lowering;

constexpr int64_t kPageTokens = 16;

class Decoder {
public:
    Decoder(std::string const& folder, Type cacheType, Graph graph)
        : mFolder(folder), mModel(readArchitecture(folder)), mUnused(readWeights(folder)), mCacheType(cacheType),
          mGraph(std::move(graph)) {}

    void add() {
        Shape const perToken{mGraph.symbol("tokens")};
        Shape const perSequence{mGraph.symbol("sequences")};
        Value const tokens = mGraph.input("tokens", Type::kInt32, perToken);
        mPositions = mGraph.input("positions", Type::kInt32, perToken);
        mSlots = mGraph.input("slots", Type::kInt32, perToken);
        mSequences = mGraph.input("sequences", Type::kInt32, perToken);
        mPages = mGraph.input("pages", Type::kInt32, {perSequence[0], mGraph.symbol("sequence_pages")});
        Value const lastTokens = mGraph.input("last_tokens", Type::kInt32, perSequence);
        Values sampling{
            mGraph.input("temperatures", Type::kFloat32, perSequence), mGraph.input("top_k", Type::kInt32, perSequence),
            mGraph.input("top_p", Type::kFloat32, perSequence), mGraph.input("seeds", Type::kInt64, perSequence)};

        Value const table = matrix("model.embed_tokens.weight", mModel.vocabulary, mModel.width);
        Graph const embedding = mGraph.named("model.embed_tokens");
        Value hidden = emit(embedding, scaled(Term(ops::checkedGather(embedding, table, tokens, 0)).as(Type::kFloat32),
                                              mModel.embeddingScale));
        for (size_t layer = 0; layer < mModel.layers.size(); ++layer) {
            hidden = addLayer(layer, hidden);
        }
        hidden = norm("model.norm", ops::checkedGather(mGraph.named("last"), hidden, lastTokens, 0));
        bool const isTied = mModel.tiesEmbeddings && !mUnused.contains("lm_head.weight");
        Value const head = isTied ? table : matrix("lm_head.weight", mModel.vocabulary, mModel.width);
        Value const logits = mGraph.named("lm_head").add(ops::Linear{}, {hidden, head});
        sampling.insert(sampling.begin(), logits);

        mGraph.output(mGraph.named("sample").add(ops::Sample{}, sampling), "next_tokens");
        mGraph.output(logits, "logits");
        for (size_t layer = 0; layer < mStates.size(); ++layer) {
            mGraph.output(mStates[layer], text("next_cache.", layer));
        }
        refuseUnusedWeights();
    }

private:
    Value addLayer(size_t layer, Value hidden) {
        std::string const name = text("model.layers.", layer, ".");
        auto const addResult = [&](char const* normName, Value result) {
            return emit(mGraph.named(name + "residual"),
                        Term(hidden) + (mModel.normalizesResults ? norm(name + normName, result) : result));
        };
        hidden = addResult("post_attention_layernorm",
                           attention(layer, name + "self_attn.", norm(name + "input_layernorm", hidden)));
        char const* const before = mModel.normalizesResults ? "pre_feedforward_layernorm" : "post_attention_layernorm";
        return addResult("post_feedforward_layernorm", mlp(name + "mlp.", norm(name + before, hidden)));
    }

    Value attention(size_t layer, std::string const& name, Value input) {
        int64_t const heads = mModel.heads;
        int64_t const keyHeads = mModel.keyHeads;
        int64_t const width = mModel.headWidth;
        Graph const graph = mGraph.named(name + "heads");
        Value const projected = project({{name + "q_proj", heads * width},
                                         {name + "k_proj", keyHeads * width},
                                         {name + "v_proj", keyHeads * width}},
                                        input, mModel.hasQkvBias);
        Value const all = ops::reshape(graph, projected, {input.dim(0), heads + 2 * keyHeads, width});
        Value turned = ops::slice(graph, all, 1, 0, heads + keyHeads);
        if (mModel.normalizesHeads) {
            turned = normalizeHeads(name, turned);
        }
        auto const [cosines, sines] = anglesFor(mModel.layers[layer].frequencies);
        turned = mGraph.named(name + "rotary").add(ops::Rotary{}, {turned, cosines, sines});

        Value const cache = mGraph.input(text("cache.", layer), mCacheType,
                                         {mGraph.symbol("cache_pages"), 2, keyHeads, kPageTokens, width});
        Value const written =
            mGraph.named(name + "cache")
                .add(ops::CacheWrite{}, {cache, ops::slice(graph, turned, 1, heads, keyHeads),
                                         ops::slice(graph, all, 1, heads + keyHeads, keyHeads), mSlots});
        mStates.push_back(graph.add(ops::State{}, {written, cache}));
        Value const mixed = mGraph.named(name + "attention")
                                .add(ops::PagedAttention{mModel.attentionScale, mModel.layers[layer].window},
                                     {ops::slice(graph, turned, 1, 0, heads), written, mPages, mSequences, mPositions});
        return project({{name + "o_proj", mModel.width}}, ops::reshape(graph, mixed, {input.dim(0), heads * width}),
                       mModel.hasOutputBias);
    }

    Value mlp(std::string const& name, Value input) {
        Term const gate = project({{name + "gate_proj", mModel.innerWidth}}, input, mModel.hasMlpBias);
        Value const up = project({{name + "up_proj", mModel.innerWidth}}, input, mModel.hasMlpBias);
        Term const opened = mModel.gatesWithGeluTanh ? apply(Opcode::kGeluTanh, gate) : gate * sigmoid(gate);
        return project({{name + "down_proj", mModel.width}}, emit(mGraph.named(name + "gate"), opened * up),
                       mModel.hasMlpBias);
    }

    /// `parts` are modules with their numbers of outputs, which become one product.
    Value project(std::vector<std::pair<std::string, int64_t>> const& parts, Value input, bool hasBias) {
        Values weights;
        std::vector<float> biases;
        for (auto const& [name, outputs] : parts) {
            weights.push_back(matrix(name + ".weight", outputs, toInt(input.dim(1))));
            if (hasBias) {
                append(biases, name + ".bias", outputs);
            }
        }
        Graph const graph = mGraph.named(parts[0].first);
        Value const product = graph.add(ops::Linear{}, {input, stacked(graph, weights)});
        return hasBias ? emit(graph, Term(product) + graph.constant(Type::kFloat32, {product.dim(1)}, biases))
                       : product;
    }

    static Value stacked(Graph const& graph, Values const& matrices) {
        if (matrices.size() == 1) {
            return matrices[0];
        }
        std::vector<char> bytes;
        Dim rows = 0;
        for (Value const matrix : matrices) {
            if (matrix.type() != matrices[0].type()) {
                fail("'", matrix.name(), "' is ", matrix.type(), ", but '", matrices[0].name(), "' is ",
                     matrices[0].type());
            }
            rows = rows + matrix.dim(0);
        }
        bytes.reserve(toInt(rows * matrices[0].dim(1)) * sizeOf(matrices[0].type()));
        for (Value const matrix : matrices) {
            bytes.insert(bytes.end(), matrix.data<char>(),
                         matrix.data<char>() + toInt(matrix.count()) * sizeOf(matrix.type()));
        }
        return graph.constant(matrices[0].type(), {rows, matrices[0].dim(1)}, std::move(bytes));
    }

    Value norm(std::string const& name, Value input) {
        std::vector<float> gains;
        append(gains, name + ".weight", mModel.width, mModel.gainOffset);
        return normalizeWith(mGraph.named(name), input, gains);
    }

    /// The queries and the keys in one go.
    Value normalizeHeads(std::string const& name, Value heads) {
        std::vector<float> ofQueryAndKey;
        append(ofQueryAndKey, name + "q_norm.weight", mModel.headWidth, mModel.gainOffset);
        append(ofQueryAndKey, name + "k_norm.weight", mModel.headWidth, mModel.gainOffset);
        std::vector<float> gains;
        for (int64_t head = 0; head < toInt(heads.dim(1)); ++head) {
            auto const first = ofQueryAndKey.begin() + (head < mModel.heads ? 0 : mModel.headWidth);
            gains.insert(gains.end(), first, first + mModel.headWidth);
        }
        return normalizeWith(mGraph.named(name + "qk_norm"), heads, gains);
    }

    /// Along the last axis, with a gain for each element of a token.
    Value normalizeWith(Graph const& graph, Value input, std::vector<float> const& gains) const {
        Shape const shape = input.shape();
        return emit(graph, Term(normalize(graph, input, input.rank() - 1, mModel.epsilon, false)) *
                               graph.constant(Type::kFloat32, {shape.begin() + 1, shape.end()}, gains));
    }

    std::pair<Value, Value> anglesFor(std::vector<float> const& frequencies) {
        auto& [cosines, sines] = mAngles[frequencies];
        if (!cosines) {
            Graph const graph = mGraph.named("angles");
            Value const speeds = graph.constant(Type::kFloat32, {std::ssize(frequencies)}, frequencies);
            Term const angles =
                Term(ops::reshape(graph, mPositions, {mPositions.dim(0), 1})).as(Type::kFloat32) * speeds;
            cosines = emit(graph, apply(Opcode::kCos, angles));
            sines = emit(graph, apply(Opcode::kSin, angles));
            keepOwnType(graph, {speeds, cosines, sines});
        }
        return {cosines, sines};
    }

    Value matrix(std::string const& name, int64_t rows, int64_t columns) {
        Tensor const tensor = take(name, {rows, columns});
        return mGraph.named(name).constant(tensor.type, {rows, columns}, tensor.elements.span.data(),
                                           new Holder<std::shared_ptr<void const>>(tensor.elements.owner));
    }

    void append(std::vector<float>& numbers, std::string const& name, int64_t length, float offset = 0) {
        Tensor const tensor = take(name, {length});
        for (int64_t index = 0; index < length; ++index) {
            numbers.push_back(offset + loadElement<float>(tensor.elements.span.data(), tensor.type, index));
        }
    }

    Tensor take(std::string const& name, Ints const& shape) {
        auto const entry = mUnused.extract(name);
        if (entry.empty()) {
            fail("the weights in '", mFolder, "' lack the tensor '", name, "'");
        }
        Tensor const& tensor = entry.mapped();
        if (!tensor.hasElements) {
            fail("the tensor '", name, "' is ", tensor.foreignType, "; it must be F32, F16 or BF16");
        }
        if (tensor.shape != shape) {
            fail("the tensor '", name, "' has the shape ", tensor.shape, ", but config.json makes it ", shape);
        }
        return tensor;
    }

    void refuseUnusedWeights() const {
        for (auto const& [name, tensor] : mUnused) {
            // Older releases of transformers saved these, and all compute them anew.
            if (!name.ends_with("rotary_emb.inv_freq")) {
                fail("the weights in '", mFolder, "' have the tensor '", name, "', for which config.json has no place");
            }
        }
    }

    std::string mFolder;
    Architecture mModel;
    Tensors mUnused;
    Type mCacheType;
    Graph mGraph;
    Value mPositions;
    Value mSlots;
    Value mSequences;
    Value mPages;
    Values mStates;
    std::map<std::vector<float>, std::pair<Value, Value>> mAngles;
};

} // namespace
} // namespace kiln::parsers::checkpoint

using namespace kiln;
using namespace kiln::parsers::checkpoint;

bool kilnParseCheckpoint(char const* folder, Type cacheType, VGraph* graph, VErrorSink* error) noexcept {
    return guard(*error, [&] { return Decoder(folder, cacheType, *graph).add(), true; });
}

int64_t kilnParseContextLength(char const* folder, VErrorSink* error) noexcept {
    return guard(*error, [&] { return readArchitecture(folder).context; });
}
