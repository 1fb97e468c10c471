triax_module(web USES records LINKS ICU::uc PkgConfig::uchardet)
