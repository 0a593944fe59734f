#include "parsers/caffe/prototxt.h"

#include "parsers/common/node_count.h"

#include <boost/algorithm/string/replace.hpp>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <climits>

namespace kiln::parsers::caffe {

namespace {

using google::protobuf::io::Tokenizer;

constexpr int kMaxNesting = 32;

/// The tokenizer only ends a comment at a line feed.
std::string withLineFeeds(std::string contents) {
    boost::replace_all(contents, "\r\n", "\n");
    std::ranges::replace(contents, '\r', '\n');
    return contents;
}

class Reader final : google::protobuf::io::ErrorCollector {
public:
    explicit Reader(Source const& source)
        : mLabel(source.label()), mText(withLineFeeds(source.utf8Text(INT_MAX))),
          mStream(mText.data(), static_cast<int>(mText.size())), mTokens(&mStream, this) {
        mTokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
        mTokens.set_allow_f_after_float(true);
        mTokens.set_require_space_after_number(false);
        next();
    }

    /// Up to `closer`, which is "" for the end of the file.
    std::vector<Field> fields(std::string const& closer, int depth) {
        if (depth > kMaxNesting) {
            refuse("less nesting");
        }
        std::vector<Field> result;
        while (!take(closer)) {
            if (token().type != Tokenizer::TYPE_IDENTIFIER) {
                refuse(closer.empty() ? "a field's name" : "a field's name or '" + closer + "'");
            }
            std::string const name = next();
            take(":");
            if (take("[")) {
                for (; !take("]"); take(",")) {
                    result.push_back(field(name, depth));
                }
            } else {
                result.push_back(field(name, depth));
            }
            take(",") || take(";");
        }
        return result;
    }

private:
    void AddError(int line, int /*column*/, std::string const& message) override {
        mFault = text("line ", line + 1, ": ", message);
    }

    Tokenizer::Token const& token() { return mTokens.current(); }

    /// Moves on, and gives the text of the token that it leaves.
    std::string next() {
        mTokens.Next();
        if (!mFault.empty()) {
            fail(mLabel, " is not a Caffe prototxt: ", mFault);
        }
        return mTokens.previous().text;
    }

    bool take(std::string const& symbol) { return token().text == symbol && (next(), true); }

    [[noreturn]] void refuse(std::string const& expected) {
        fail(mLabel, " is not a Caffe prototxt: line ", token().line + 1, ": expected ", expected, ", but found ",
             token().text.empty() ? "the end" : "'" + token().text + "'");
    }

    Field field(std::string const& name, int depth) {
        if (depth == 0 && (name == "layer" || name == "layers")) {
            limitNodeCount(++mLayerCount);
        }
        for (auto const& [opener, closer] : {std::pair("{", "}"), std::pair("<", ">")}) {
            if (take(opener)) {
                return {name, {}, fields(closer, depth + 1)};
            }
        }
        return {name, value()};
    }

    SourceAttribute value() {
        int const sign = take("-") ? -1 : 1;
        uint64_t digits = 0;
        if (token().type == Tokenizer::TYPE_INTEGER && Tokenizer::ParseInteger(token().text, INT64_MAX, &digits)) {
            next();
            return {.integers = {sign * static_cast<int64_t>(digits)}};
        }
        if (token().type == Tokenizer::TYPE_FLOAT || token().text == "inf") {
            return {.reals = {sign * (take("inf") ? INFINITY : Tokenizer::ParseFloat(next()))}};
        }
        if (token().type == Tokenizer::TYPE_IDENTIFIER) {
            std::string const word = next();
            bool const isTrue = word == "true" || word == "True";
            return isTrue || word == "false" || word == "False" ? SourceAttribute{.integers = {isTrue ? 1 : 0}}
                                                                : SourceAttribute{.strings = {word}};
        }
        if (token().type != Tokenizer::TYPE_STRING) {
            refuse("a value");
        }
        std::string joined;
        while (token().type == Tokenizer::TYPE_STRING) {
            Tokenizer::ParseStringAppend(next(), &joined);
        }
        return {.strings = {joined}};
    }

    std::string mLabel;
    std::string mText;
    std::string mFault;
    int64_t mLayerCount = 0;
    google::protobuf::io::ArrayInputStream mStream;
    Tokenizer mTokens;
};

template <typename Item>
std::vector<Item> collect(Field const& message, std::string_view name, std::vector<Item> SourceAttribute::* list,
                          char const* kind) {
    std::vector<Item> items;
    for (Field const* field : message.all(name)) {
        if ((field->value.*list).empty()) {
            fail("the field '", field->name, "' of the prototxt must be ", kind);
        }
        items.push_back((field->value.*list)[0]);
    }
    return items;
}

} // namespace

std::vector<Field const*> Field::all(std::string_view wanted) const {
    std::vector<Field const*> found;
    for (Field const& field : fields) {
        if (field.name == wanted) {
            found.push_back(&field);
        }
    }
    return found;
}

Names Field::strings(std::string_view wanted) const {
    return collect(*this, wanted, &SourceAttribute::strings, "text");
}
Ints Field::integers(std::string_view wanted) const {
    return collect(*this, wanted, &SourceAttribute::integers, "an integer");
}

std::string Field::string(std::string_view wanted) const {
    Names const found = strings(wanted);
    return found.empty() ? "" : found.back();
}

Field readPrototxt(Source const& source) { return {.fields = Reader(source).fields("", 0)}; }

} // namespace kiln::parsers::caffe
