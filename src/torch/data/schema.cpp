#include "data/schema.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "step/error.h"

namespace mlbuild::trainer {

using nlohmann::json;

static void to_json(json& entry, const Column& column) {
  if (column.type == ColumnType::kCategory) {
    entry = {{"name", column.name}, {"type", "category"}, {"categories", column.categories}};
    return;
  }
  entry = {{"name", column.name},
           {"type", column.type == ColumnType::kDate ? "date" : "number"},
           {"mean", column.mean},
           {"scale", column.scale},
           {"marks_missing", column.marks_missing}};
}

static void from_json(const json& entry, Column& column) {
  entry.at("name").get_to(column.name);
  if (entry.at("type") == "category") {
    column.type = ColumnType::kCategory;
    entry.at("categories").get_to(column.categories);
    return;
  }
  column.type = entry.at("type") == "date" ? ColumnType::kDate : ColumnType::kNumber;
  entry.at("mean").get_to(column.mean);
  entry.at("scale").get_to(column.scale);
  entry.at("marks_missing").get_to(column.marks_missing);
}

namespace {

constexpr int kFormatVersion = 1;

json preprocessing_to_json(const Preprocessing& preprocessing) {
  if (preprocessing.kind == Preprocessing::Kind::kImage) {
    return {{"kind", "image"}, {"shape", preprocessing.shape}, {"resize", "center_crop"}, {"divide_by", 255}};
  }
  json entry = {{"kind", "table"},
                {"shape", preprocessing.shape},
                {"columns", preprocessing.columns},
                {"ignored_columns", preprocessing.ignored_columns},
                {"missing", preprocessing.missing}};
  if (!preprocessing.not_missing.empty()) {
    entry["not_missing"] = preprocessing.not_missing;
  }
  if (!preprocessing.column_order.empty()) {
    entry["column_order"] = preprocessing.column_order;
  }
  const MatchRule& rule = preprocessing.match_rule;
  if (rule.case_rule != CaseRule::kIgnoreInLatin1) {
    entry["match_case"] = rule.case_rule == CaseRule::kMatch;
  }
  if (rule.match_spelling) {
    entry["match_spelling"] = true;
  }
  return entry;
}

Preprocessing preprocessing_from_json(const json& entry) {
  Preprocessing preprocessing;
  entry.at("shape").get_to(preprocessing.shape);
  if (entry.at("kind") == "image") {
    if (preprocessing.shape.size() != 3) {
      throw Error("an image's shape must be channels, height and width");
    }
    return preprocessing;
  }
  preprocessing.kind = Preprocessing::Kind::kTable;
  entry.at("columns").get_to(preprocessing.columns);
  entry.at("ignored_columns").get_to(preprocessing.ignored_columns);
  entry.at("missing").get_to(preprocessing.missing);
  preprocessing.not_missing = entry.value("not_missing", preprocessing.not_missing);
  preprocessing.column_order = entry.value("column_order", "");
  if (entry.contains("match_case")) {
    preprocessing.match_rule.case_rule =
        entry.at("match_case").get<bool>() ? CaseRule::kMatch : CaseRule::kIgnore;
  }
  preprocessing.match_rule.match_spelling = entry.value("match_spelling", false);
  return preprocessing;
}

}  // namespace

int64_t Column::width() const {
  if (type == ColumnType::kCategory) {
    return std::ssize(categories);
  }
  return marks_missing ? 2 : 1;
}

json schema_to_json(const Schema& schema) {
  const Target& target = schema.target;
  json document = {{"format_version", kFormatVersion},
                   {"task", target.is_regression() ? "regression" : "classification"},
                   {"preprocessing", preprocessing_to_json(schema.preprocessing)}};
  if (target.is_regression()) {
    document["label_scaling"] = {{"mean", target.mean}, {"scale", target.scale}};
  } else {
    document["classes"] = target.classes;
  }
  if (!target.name.empty()) {
    document["label"] = target.name;
  }
  if (!schema.backbone.empty()) {
    document["backbone"] = schema.backbone;
  }
  return document;
}

Schema schema_from_json(const json& document) {
  if (document.at("format_version") != kFormatVersion) {
    throw Error("its format version is {}, and this trainer reads version {}",
                document.at("format_version").dump(), kFormatVersion);
  }
  Schema schema;
  schema.preprocessing = preprocessing_from_json(document.at("preprocessing"));
  schema.backbone = document.value("backbone", "");
  schema.target.name = document.value("label", "");
  if (document.at("task") == "regression") {
    document.at("label_scaling").at("mean").get_to(schema.target.mean);
    document.at("label_scaling").at("scale").get_to(schema.target.scale);
  } else {
    document.at("classes").get_to(schema.target.classes);
  }
  return schema;
}

std::string describe(const Shape& shape) {
  return fmt::format("{}", fmt::join(shape, "x"));
}

}  // namespace mlbuild::trainer
