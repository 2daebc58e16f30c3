#include "graph/metric_names.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/units.h"

namespace mlbuild {

std::optional<bool> is_lower_better(const std::string& metric) {
  const auto is_among = [](std::string_view list, std::string_view word) {
    return contains(fmt::format(" {} ", list), fmt::format(" {} ", word));
  };
  constexpr std::string_view kLower =
      "loss logloss crossentropy nll error err mse rmse mae mape msle rmsle perplexity ppl wer cer";
  constexpr std::string_view kHigher =
      "accuracy acc auc auroc auprc f1 precision recall iou miou dice bleu rouge ndcg r2 reward map map50 "
      "mrr mcc psnr ssim";
  constexpr std::string_view kQualifiers =
      "train training val valid validation eval dev test best final last mean avg average epoch step macro "
      "micro weighted score rate top top1 top5 at";
  constexpr std::string_view kReversing =
      "neg negative negated minus inv inverse drop gap diff delta change gain reduction improvement to until "
      "per not non no anti complement";
  std::string name = lowercase(metric);
  std::ranges::replace_if(name, [](char letter) { return contains("_-/.@: ", {&letter, 1}); }, ' ');
  std::optional<bool> direction;
  bool is_last = false;
  for (const std::string_view word : split(name, ' ')) {
    if (is_among(kReversing, word) || is_among(direction == true ? kHigher : direction ? kLower : "", word)) {
      return std::nullopt;
    }
    if (is_among(kLower, word) || is_among(kHigher, word)) {
      direction = is_among(kLower, word);
      is_last = true;
    } else if (!is_among(kQualifiers, word) && !parse_number(word)) {
      is_last = false;
    }
  }
  const bool is_subtracted = metric.starts_with('-') || name.starts_with("1 ");
  return is_last && !is_subtracted ? direction : std::nullopt;
}

std::string mean_name(const std::string& metric) {
  return "mean(" + metric + ")";
}

std::optional<std::string> averaged_metric(const std::string& name) {
  constexpr std::string_view kStart = "mean(";
  if (!name.starts_with(kStart) || !name.ends_with(')')) {
    return std::nullopt;
  }
  return name.substr(kStart.size(), name.size() - kStart.size() - 1);
}

bool has_gate_on_mean(const Target& target) {
  return !target.label.member().empty() && std::ranges::any_of(target.expect, [](const Named<Gate>& gate) {
    return averaged_metric(gate.name).has_value();
  });
}

}  // namespace mlbuild
