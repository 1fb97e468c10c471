// Fine-tuning, serving and GGUF files, beside the tools that people use with them.
#include <cstdio>

#include "support/support.h"

namespace triax::testing {
namespace {

const Path llama_server = source_path("build/llama.cpp/bin/llama-server");
const std::string instruct_model = "HuggingFaceTB/SmolLM2-135M-Instruct";

void expect_script_passes(const std::string& name, const std::vector<std::string>& arguments = {}) {
  std::vector<std::string> words = {torch_python(), "-B", source_path("tests/app/chat") / name,
                                    triax_program()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const Outcome outcome = run_program(words, TemporaryFolder().path());
  std::fputs(outcome.out.c_str(), stdout);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST(Peers, AStepOnConversationsHasTheGradientsOfTransformersAndPeft) {
  SKIP_WITHOUT(torch_python());
  expect_script_passes("gradients.py");
}

TEST(Peers, OpenAisClientAndTheHarnessWorkAgainstTheServer) {
  SKIP_WITHOUT(torch_python());
  SKIP_WITHOUT(hub_model(instruct_model));
  expect_script_passes("clients.py", {hub_model(instruct_model)});
}

TEST(Peers, LlamaCppRunsEveryFamily) {
  SKIP_WITHOUT(torch_python());
  SKIP_WITHOUT(llama_server);
  expect_script_passes("llama_cpp.py", {llama_server});
}

TEST(Peers, LlamaCppRunsPublishedModels) {
  SKIP_WITHOUT(torch_python());
  SKIP_WITHOUT(llama_server);
  SKIP_WITHOUT(hub_model(instruct_model));
  SKIP_WITHOUT(hub_model("openai-community/gpt2"));
  expect_script_passes("llama_cpp.py", {llama_server, hub_model(instruct_model),
                                        hub_model("openai-community/gpt2")});
}

}  // namespace
}  // namespace triax::testing
