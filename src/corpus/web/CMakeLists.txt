triax_module(web USES records LINKS Iconv::Iconv ICU::uc PkgConfig::uchardet)
# So that the lexer's small steps are inlined into the parser, and loops use vectors.
set_target_properties(triax_web PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(triax_web PRIVATE -O3)
