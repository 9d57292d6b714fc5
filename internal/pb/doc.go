// Package pb holds the stored formats. Run `make proto` after changing a .proto file.
package pb
