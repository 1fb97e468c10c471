triax_add_folders()
