# conda env create -f environment.yml, from this folder; then conda activate ultrasound
name: ultrasound
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - filelock>=3.13
  - h5py>=3.11
  - ipython>=7.34
  - ipywidgets>=7.7.1
  - jupyterlab>=4
  - lazy-loader>=0.4
  - matplotlib-base>=3.10
  - numpy>=2.0
  - pandas>=2.2
  - pillow>=11.3
  - pooch>=1.8
  - pydicom>=3.0
  - pytorch>=2.8
  - pywavelets>=1.8
  - requests>=2.32
  - safetensors>=0.5
  - scikit-image>=0.25
  - scikit-learn>=1.6
  - scipy>=1.15
  - tifffile>=2025.1.10
  - tqdm>=4.67
  - pip
  - pip:
      - --editable .[book,test]
