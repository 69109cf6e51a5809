// Sizes in a file: an integer, the name of a Dim, or "$3" for that entry of a table of expressions.
// An entry uses only earlier ones, so what is shared is written once, and nothing nests.
#pragma once

#include <map>

#include "graph/format/fields.hpp"
#include "graph/ir/primitive.hpp"

namespace fusile::graph_format {

class SizeWriter {
public:
    Json size(const Dim& size);
    Json sizes(const Dims& sizes);
    /// The dtype, and then the extents.
    Json type(const graph::TensorType& type);

    /// Adds "dims" and "sizes".
    void write_tables(const std::vector<Dim>& dims, Json& document) &&;

private:
    Json expression(const Dim& size);

    Json table_ = Json::array();
    std::map<Digest, std::string> names_;
};

class SizeReader {
public:
    /// Reads "dims" and "sizes".
    explicit SizeReader(Record& document);

    const std::vector<Dim>& dims() const { return dims_; }

    Dim size(const Field& field) const;
    /// At most one for each axis.
    Dims sizes(const Field& field) const;
    graph::TensorType type(const Field& field) const;

private:
    Dim expression(const Field& field) const;

    std::vector<Dim> dims_;
    std::map<std::string, Dim> named_;
};

}  // namespace fusile::graph_format
