"""HL7 version 2. Kernels find segments and fields, and the decoder says which make a record."""
