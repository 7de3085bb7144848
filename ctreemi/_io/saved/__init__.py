"""Our own files of trees and imputations."""
