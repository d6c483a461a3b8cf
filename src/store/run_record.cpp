#include "endprompt/store/run_record.h"

#include "endprompt/store/checkpoint.h"

namespace endprompt {

namespace {

/// Format 1 had none of these keys, and read data as they say. It had no `context.base_window`
/// either; `resolve_run` fills that in.
Json migrated_from_1(Json document) {
  Json& config = document.at("config");
  config.at("data").update({{"select", "all"},
                            {"wave_unit", "file"},
                            {"chat_template", false},
                            {"end_token", "eos"},
                            {"tokenizer_settings", false}});
  const Json& train = config.at("train");
  const int64_t step_tokens =
      train.at("batch_size").get<int64_t>() * config["data"].at("sequence_length").get<int64_t>();
  document["steps"] = !train.at("steps").is_null() ? train["steps"].get<int64_t>()
                      : !train.at("tokens").is_null()
                          ? ceil_div(train["tokens"], std::max<int64_t>(1, step_tokens))
                          : 0;
  return document;
}

}  // namespace

Json to_json(const RunRecord& record) {
  return {{"format_version", kFormatVersion},
          {"config", to_json(record.config)},
          {"model_revision", record.model_revision},
          {"model_fingerprint", record.model_fingerprint},
          {"corpus_fingerprint", record.corpus_fingerprint},
          {"ranks", record.ranks},
          {"memory_bytes", record.memory_bytes},
          {"steps", record.steps}};
}

RunRecord record_from_json(const Json& stored, const fs::path& file) {
  require_known_format(stored, file);
  return blame(file, [&] {
    const Json document = stored["format_version"] == 1 ? migrated_from_1(stored) : stored;
    return RunRecord{config_from_json(document.at("config"), file),
                     document.at("model_revision"),
                     document.at("model_fingerprint"),
                     document.at("corpus_fingerprint"),
                     document.at("ranks"),
                     document.at("memory_bytes"),
                     document.at("steps")};
  });
}

}  // namespace endprompt
