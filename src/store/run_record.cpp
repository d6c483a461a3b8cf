#include "endprompt/store/run_record.h"

#include "endprompt/store/checkpoint.h"

namespace endprompt {

Json to_json(const RunRecord& record) {
  return {{"format_version", kFormatVersion},
          {"config", to_json(record.config)},
          {"model_revision", record.model_revision},
          {"model_fingerprint", record.model_fingerprint},
          {"corpus_fingerprint", record.corpus_fingerprint},
          {"ranks", record.ranks},
          {"memory_bytes", record.memory_bytes}};
}

RunRecord record_from_json(const Json& document, const fs::path& file) {
  require_known_format(document, file);
  return blame(file, [&] {
    return RunRecord{config_from_json(document.at("config"), file),
                     document.at("model_revision"),
                     document.at("model_fingerprint"),
                     document.at("corpus_fingerprint"),
                     document.at("ranks"),
                     document.at("memory_bytes")};
  });
}

}  // namespace endprompt
