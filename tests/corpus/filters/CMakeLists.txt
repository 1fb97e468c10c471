triax_tests(filters USES filters tasks LINKS ICU::uc ${TRIAX_RAPIDCHECK} ${TRIAX_FASTTEXT})
# As Ubuntu links every program. CLD2's full tables must survive it.
target_link_options(filters_test PRIVATE -Wl,--as-needed)
